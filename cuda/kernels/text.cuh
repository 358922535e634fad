// A Job's input and output, by the blocks of its keystream.

#ifndef CUDA_KERNELS_TEXT_CUH_
#define CUDA_KERNELS_TEXT_CUH_

#include "cuda/kernels/walk.cuh"
#include "cuda/kernels/words.cuh"

namespace sm4::gpu {

__device__ __forceinline__ bool IsAligned(const uint8_t* bytes,
                                          uint32_t skip = 0) {
  return reinterpret_cast<uintptr_t>(bytes) % 16 == skip;
}

// Calls that take a row act on this lane's block of it.
class Text {
 public:
  __device__ explicit Text(const DeviceJob& job) : job_(job) {}

  __device__ uint32_t rows() const {
    return (job_.skip + job_.bytes + kRowBytes - 1) / kRowBytes;
  }

  // How many rows from `row` on are whole, and aligned for Input and Output.
  __device__ uint32_t WholeRowsFrom(uint32_t row) const {
    const uint32_t end = (job_.skip + job_.bytes) / kRowBytes;
    const bool cut_short = row == 0 && job_.skip != 0;
    return aligned() && !cut_short && row < end ? end - row : 0;
  }

  __device__ const uint4* Input(uint32_t row) const {
    return Global(
        reinterpret_cast<const uint4*>(job_.input + (At(row) - job_.skip)));
  }

  __device__ uint4* Output(uint32_t row) const {
    return Global(
        reinterpret_cast<uint4*>(job_.output + (At(row) - job_.skip)));
  }

  // Takes any row, however much of it exists and however it is aligned.
  __device__ void ApplyKeystream(uint32_t row, const uint4& keystream) const {
    const Part part = PartOf(row);
    if (aligned() && part.to - part.from == 16) {
      *Output(row) = Xor(*Input(row), keystream);
    } else if (part.from < part.to) {
      const uint4 in = LoadBytes(job_.input + part.offset, part.from, part.to);
      StoreBytes(Xor(in, keystream), job_.output + part.offset, part.from,
                 part.to);
    }
  }

  __device__ void Zero(uint32_t row, uint32_t end_row) const {
    SM4_GPU_NO_UNROLL
    for (; row < end_row; ++row) {
      const Part part = PartOf(row);
      SM4_GPU_NO_UNROLL
      for (uint32_t i = part.from; i < part.to; ++i) {
        job_.output[part.offset + i - part.from] = 0;
      }
    }
  }

 private:
  // The places in a block that hold text, and where in the text they start.
  struct Part {
    uint32_t from;
    uint32_t to;
    uint64_t offset;
  };

  static __device__ uint64_t At(uint32_t row) {
    return uint64_t{row} * kRowBytes + LaneIndex() * 16;
  }

  __device__ Part PartOf(uint32_t row) const {
    const uint64_t at = At(row);
    const uint64_t end = job_.skip + job_.bytes;
    if (at >= end) return {};
    const uint32_t from = at == 0 ? job_.skip : 0;
    const uint32_t to = end - at < 16 ? end - at : 16;
    return {from, to, at + from - job_.skip};
  }

  __device__ bool aligned() const {
    return IsAligned(job_.input, job_.skip) &&
           IsAligned(job_.output, job_.skip);
  }

  const DeviceJob& job_;
};

}  // namespace sm4::gpu

#endif  // CUDA_KERNELS_TEXT_CUH_
