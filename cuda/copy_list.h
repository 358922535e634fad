// Any number of copies, for one call to CUDA.

#ifndef CUDA_COPY_LIST_H_
#define CUDA_COPY_LIST_H_

#include <cuda_runtime.h>

#include <vector>

namespace sm4::gpu {

// The copies run in any order, so none may touch what another writes. Host
// memory must be pinned.
class CopyList {
 public:
  void Reserve(size_t copies) {
    to_.reserve(copies);
    from_.reserve(copies);
    sizes_.reserve(copies);
  }

  void Add(void* to, const void* from, size_t size) {
    if (size == 0) return;
    to_.push_back(to);
    from_.push_back(from);
    sizes_.push_back(size);
  }

  void Clear() {
    to_.clear();
    from_.clear();
    sizes_.clear();
  }

  // `stream` is not the legacy default stream.
  cudaError_t Enqueue(cudaStream_t stream) const {
    if (sizes_.empty()) return cudaSuccess;
    cudaMemcpyAttributes attributes = {};
    attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    size_t first = 0;
    return cudaMemcpyBatchAsync(to_.data(), from_.data(), sizes_.data(),
                                sizes_.size(), &attributes, &first, 1, stream);
  }

 private:
  std::vector<void*> to_;
  std::vector<const void*> from_;
  std::vector<size_t> sizes_;
};

}  // namespace sm4::gpu

#endif  // CUDA_COPY_LIST_H_
