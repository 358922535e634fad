// Host memory that every GPU can copy from and to directly.

#ifndef SM4_GPU_PINNED_MEMORY_H_
#define SM4_GPU_PINNED_MEMORY_H_

#include <cuda_runtime.h>

#include <cstdint>
#include <memory>
#include <span>

namespace sm4::gpu {

// Pinning is slow and unpinning waits for every device, so take one piece at
// the start and carve it up.
class PinnedMemory {
 public:
  [[nodiscard]] static cudaError_t Create(
      size_t bytes, std::shared_ptr<PinnedMemory>& memory) {
    void* start = nullptr;
    const cudaError_t error =
        cudaHostAlloc(&start, bytes, cudaHostAllocPortable);
    if (error != cudaSuccess) return error;
    memory.reset(new PinnedMemory({static_cast<uint8_t*>(start), bytes}));
    return cudaSuccess;
  }

  PinnedMemory(const PinnedMemory&) = delete;
  PinnedMemory& operator=(const PinnedMemory&) = delete;
  ~PinnedMemory() { cudaFreeHost(bytes_.data()); }

  std::span<uint8_t> bytes() const { return bytes_; }

  bool Contains(std::span<const uint8_t> part) const {
    const uintptr_t offset = reinterpret_cast<uintptr_t>(part.data()) -
                             reinterpret_cast<uintptr_t>(bytes_.data());
    return offset <= bytes_.size() && part.size() <= bytes_.size() - offset;
  }

 private:
  explicit PinnedMemory(std::span<uint8_t> bytes) : bytes_(bytes) {}

  std::span<uint8_t> bytes_;
};

}  // namespace sm4::gpu

#endif  // SM4_GPU_PINNED_MEMORY_H_
