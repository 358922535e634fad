// The table of backends.

#include <algorithm>

#include "cpu/cpu_features.h"
#include "cpu/kernels.h"
#include "sm4/backend.h"

namespace sm4 {
namespace {

// Fastest first. The last row needs no CPU feature, so a match always exists.
constexpr Backend kBackends[] = {
#if defined(__x86_64__)
    {"gfni-avx512", kGfni | kAvx512 | kVpclmul, &kGfniAvx512},
    {"gfni-avx2", kGfni | kAvx2 | kVpclmul, &kGfniAvx2},
    {"vaes-avx2", kVaes | kAvx2 | kVpclmul, &kVaesAvx2},
    {"aesni-avx2", kAesNi | kAvx2 | kPclmul, &kAesniAvx2},
    {"bitsliced-avx2", kAvx2 | kPclmul, &kBitslicedAvx2},
    {"aesni-ssse3", kAesNi | kSsse3 | kPclmul, &kAesniSsse3},
#elif defined(__aarch64__)
    {"neon-sm4e", kArmNeon | kArmSm4 | kArmPmull, &kNeonSm4e},
    {"neon-aes", kArmNeon | kArmAes | kArmPmull, &kNeonAes},
    {"neon-bitsliced", kArmNeon, &kNeonBitsliced},
    {"neon-tbl", kArmNeon, &kNeonTbl},
#endif
    {"portable", kNoFeatures, &kPortable},
};

bool Fits(const Backend& backend, CpuFeatures available) {
  return (backend.needs & available) == backend.needs;
}

}  // namespace

std::span<const Backend> AllBackends() { return kBackends; }

bool IsSupported(const Backend& backend) {
  // A hypervisor takes microseconds over each CPUID.
  static const CpuFeatures features = DetectCpuFeatures();
  return Fits(backend, features);
}

const Backend& SelectBackend(CpuFeatures available) {
  return *std::ranges::find_if(kBackends, [available](const Backend& backend) {
    return Fits(backend, available);
  });
}

const Backend& BestBackend() {
  static const Backend& best = SelectBackend(DetectCpuFeatures());
  return best;
}

const Backend* FindBackend(std::string_view name) {
  const auto* found = std::ranges::find(kBackends, name, &Backend::name);
  return found == std::end(kBackends) ? nullptr : found;
}

}  // namespace sm4
