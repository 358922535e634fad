// CTR with a block for each thread, over some table. The addresses that it
// reads depend on the key and the counter.

#ifndef CUDA_KERNELS_TABLE_CTR_CUH_
#define CUDA_KERNELS_TABLE_CTR_CUH_

#include <type_traits>

#include "cuda/kernels/text.cuh"

namespace sm4::gpu {

// `mix(x, input)` is x plus the round function of `input`.
template <typename Mix>
__device__ __forceinline__ void FourRounds(Words& x, const uint32_t* round_keys,
                                           const Mix& mix) {
  SM4_GPU_UNROLL
  for (uint32_t i = 0; i < 4; i += 2) {
    uint32_t& a = x.w[i];
    uint32_t& b = x.w[i + 1];
    const uint32_t others = x.w[2 - i] ^ x.w[3 - i];
    a = mix(a, Xor3(others, b, round_keys[i]));
    b = mix(b, Xor3(others, a, round_keys[i + 1]));
  }
}

// Only the path that matters is unrolled, or there would not be registers
// enough.
template <bool kUnroll, typename Mix>
__device__ __forceinline__ uint4 EncryptByTable(Words x,
                                                const Schedule& schedule,
                                                const Mix& mix) {
  if constexpr (kUnroll) {
    SM4_GPU_UNROLL
    for (uint32_t i = 0; i < 32; i += 4) {
      FourRounds(x, &schedule.round_keys[i], mix);
    }
  } else {
    SM4_GPU_NO_UNROLL
    for (uint32_t i = 0; i < 32; i += 4) {
      FourRounds(x, &schedule.round_keys[i], mix);
    }
  }
  return ToMemory({x.w[3], x.w[2], x.w[1], x.w[0]});
}

// Whole rows go kWays at a time, so that one's look-ups hide another's.
template <uint32_t kWays, typename Mix>
__device__ __forceinline__ void CryptRowsByTable(const DeviceJob& job,
                                                 Result result, uint32_t row,
                                                 uint32_t end_row,
                                                 const Schedule& schedule,
                                                 const Mix& mix) {
  const Text text(job);
  end_row = min(end_row, text.rows());
  if (result != Result::kOk) return text.Zero(row, end_row);
  const Words counter = job.counter;
  const Mode mode = job.mode;
  const auto counter_at = [&](uint32_t at) {
    return Advance(counter, at * kWarpLanes + LaneIndex(), mode);
  };

  SM4_GPU_NO_UNROLL
  while (row < end_row) {
    const uint32_t whole = min(text.WholeRowsFrom(row), end_row - row);
    if (whole < kWays) {
      text.ApplyKeystream(
          row, EncryptByTable<false>(counter_at(row), schedule, mix));
      ++row;
      continue;
    }
    // Several ways share one copy, in registers.
    std::conditional_t<kWays == 1, const Schedule&, Schedule> keys = schedule;
    const uint4* in = text.Input(row);
    uint4* out = text.Output(row);
    SM4_GPU_NO_UNROLL
    for (uint32_t done = 0; done + kWays <= whole; done += kWays) {
      uint4 blocks[kWays];
      SM4_GPU_UNROLL
      for (uint32_t i = 0; i < kWays; ++i) {
        blocks[i] = in[(done + i) * kWarpLanes];
      }
      SM4_GPU_UNROLL
      for (uint32_t i = 0; i < kWays; ++i) {
        blocks[i] = Xor(blocks[i], EncryptByTable<true>(
                                       counter_at(row + done + i), keys, mix));
      }
      SM4_GPU_UNROLL
      for (uint32_t i = 0; i < kWays; ++i) {
        out[(done + i) * kWarpLanes] = blocks[i];
      }
    }
    row += whole - whole % kWays;
  }
}

}  // namespace sm4::gpu

#endif  // CUDA_KERNELS_TABLE_CTR_CUH_
