// The kernels that can encrypt on a GPU. This header needs no CUDA.

#ifndef SM4_GPU_KERNEL_CHOICE_H_
#define SM4_GPU_KERNEL_CHOICE_H_

#include <cstdint>
#include <string_view>

namespace sm4::gpu {

// For CTR and GCM. With all of them GHASH is constant-time, and XTS, CBC and
// ECB are bitsliced.
enum class KernelChoice : uint8_t {
  // No branch or address depends on a key or on data.
  kBitsliced,
  // Eum et al.'s design. Its timing depends on the key, and the round keys pass
  // through memory of the driver's that cannot be wiped.
  kSTable,
  // The fastest. It has no bank conflicts, but its addresses depend on the key.
  kTTable,
};

inline constexpr KernelChoice kAllKernels[] = {
    KernelChoice::kBitsliced, KernelChoice::kSTable, KernelChoice::kTTable};

constexpr std::string_view NameOf(KernelChoice kernel) {
  if (kernel == KernelChoice::kBitsliced) return "bitsliced";
  return kernel == KernelChoice::kSTable ? "s-table" : "t-table";
}

}  // namespace sm4::gpu

#endif  // SM4_GPU_KERNEL_CHOICE_H_
