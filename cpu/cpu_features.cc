#include "cpu/cpu_features.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace sm4 {

#if defined(__x86_64__)

namespace {

struct CpuidLeaf {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

// All zeros if the CPU has no such leaf.
CpuidLeaf ReadCpuid(unsigned number) {
  CpuidLeaf leaf;
  __get_cpuid_count(number, 0, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
  return leaf;
}

// XCR0: the registers that the operating system saves.
unsigned SavedRegisters() {
  unsigned low = 0;
  asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

constexpr unsigned kYmmRegisters = 0x06;
constexpr unsigned kZmmRegisters = 0xe6;

bool Has(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

}  // namespace

// GCC 12's __builtin_cpu_supports finds nothing unless Intel or AMD is the
// vendor, so it would leave Hygon and Zhaoxin with the portable backend.
CpuFeatures DetectCpuFeatures() {
  const CpuidLeaf basic = ReadCpuid(1);
  const CpuidLeaf extended = ReadCpuid(7);
  CpuFeatures found = kNoFeatures;
  if (Has(basic.ecx, bit_SSSE3)) found |= kSsse3;
  if (Has(basic.ecx, bit_AES)) found |= kAesNi;
  if (Has(basic.ecx, bit_PCLMUL)) found |= kPclmul;
  const unsigned saved =
      Has(basic.ecx, bit_OSXSAVE | bit_AVX) ? SavedRegisters() : 0;
  if (!Has(saved, kYmmRegisters)) return found;

  if (Has(extended.ebx, bit_AVX2)) found |= kAvx2;
#ifdef SM4_EMULATE_X86
  if (Has(found, kAesNi | kPclmul | kAvx2)) {
    found |= kVaes | kVpclmul | kGfni | kAvx512;
  }
#endif
  if (Has(extended.ecx, bit_VAES)) found |= kVaes;
  if (Has(extended.ecx, bit_VPCLMULQDQ)) found |= kVpclmul;
  if (Has(extended.ecx, bit_GFNI)) found |= kGfni;
  if (Has(saved, kZmmRegisters) &&
      Has(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512VL)) {
    found |= kAvx512;
  }
  return found;
}

#elif defined(__aarch64__)

CpuFeatures DetectCpuFeatures() {
  const auto capabilities = getauxval(AT_HWCAP);
  CpuFeatures found = kNoFeatures;
  if ((capabilities & HWCAP_ASIMD) != 0) found |= kArmNeon;
  if ((capabilities & HWCAP_AES) != 0) found |= kArmAes;
  if ((capabilities & HWCAP_PMULL) != 0) found |= kArmPmull;
  if ((capabilities & HWCAP_SM4) != 0) found |= kArmSm4;
  return found;
}

#else

CpuFeatures DetectCpuFeatures() { return kNoFeatures; }

#endif

}  // namespace sm4
