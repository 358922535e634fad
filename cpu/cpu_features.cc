#include "cpu/cpu_features.h"

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

namespace sm4 {

#if defined(__x86_64__)

// The built-in also checks that the operating system saves the wide registers.
CpuFeatures DetectCpuFeatures() {
  __builtin_cpu_init();
  CpuFeatures found = kNoFeatures;
  if (__builtin_cpu_supports("ssse3")) found |= kSsse3;
  if (__builtin_cpu_supports("aes")) found |= kAesNi;
  if (__builtin_cpu_supports("pclmul")) found |= kPclmul;
  if (__builtin_cpu_supports("avx2")) found |= kAvx2;
#ifdef SM4_EMULATE_X86
  constexpr CpuFeatures kEmulatorNeeds = kAesNi | kPclmul | kAvx2;
  if ((found & kEmulatorNeeds) == kEmulatorNeeds) {
    found |= kVaes | kVpclmul | kGfni | kAvx512;
  }
#else
  if (__builtin_cpu_supports("vaes")) found |= kVaes;
  if (__builtin_cpu_supports("vpclmulqdq")) found |= kVpclmul;
  if (__builtin_cpu_supports("gfni")) found |= kGfni;
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512vl")) {
    found |= kAvx512;
  }
#endif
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
