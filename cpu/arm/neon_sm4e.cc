// Arm's own SM4 instructions. Each takes one block through four rounds.

#include "cpu/arm/neon.h"
#include "cpu/kernels.h"
#include "cpu/simd/make_kernel.h"

namespace sm4 {
namespace simd {
namespace {

// Serves loose blocks, lanes and strides alike. LaneKeys holds one lane's round
// keys after another, and StrideKey holds them as they are.
class Sm4Instructions {
 public:
  using Isa = NeonCrypto;
  using Counter = PlainCounter<Sm4Instructions>;
  static constexpr size_t kStrides = 1;
  static constexpr size_t kSteppedBlocks = 0;

  static void ExpandKey(const uint8_t* key, RoundKeys& round_keys) {
    Expand<1>(key, round_keys.words);
  }

  static void ExpandLaneKeys(const Row& keys, LaneKeys& lane_keys) {
    for (size_t lane = 0; lane < kLanes; lane += kInFlight) {
      Expand<kInFlight>(keys.lanes[lane].bytes,
                        &lane_keys.words[lane * kRounds]);
    }
  }

  static void CryptBlocks(const RoundKeys& keys, const uint8_t* in,
                          uint8_t* out, size_t blocks) {
    CryptLoose<kInFlight>(keys.words, 0, in, out, blocks);
  }

  static void ChainBlocks(const RoundKeys& keys, Feedback feedback,
                          Block& block, const uint8_t* in, uint8_t* out,
                          size_t blocks) {
    Lane state[1] = {Load<Lane>(&block)};
    for (; blocks > 0; --blocks, in += 16, out += 16) {
      const Lane text = Load<Lane>(in);
      if (feedback == Feedback::kCbc) state[0] ^= text;
      Encrypt(keys.words, 0, state, [](size_t) {});
      if (feedback == Feedback::kCfb) state[0] ^= text;
      Store(feedback == Feedback::kOfb ? state[0] ^ text : state[0], out);
    }
    Store(state[0], &block);
  }

  static void EncryptRows(const LaneKeys& keys, Row* rows, size_t count) {
    for (size_t row = 0; row < count; ++row) {
      for (size_t lane = 0; lane < kLanes; lane += kInFlight) {
        uint8_t* blocks = rows[row].lanes[lane].bytes;
        CryptLoose<kInFlight>(&keys.words[lane * kRounds], kRounds, blocks,
                              blocks, kInFlight);
      }
    }
  }

  static void MakeKey(const RoundKeys& round_keys, StrideKey& key) {
    Store(round_keys, key.words);
  }

  static SM4_INLINE void Crypt(const StrideKey& key, const auto& source,
                               const auto& between, const auto& sink) {
    SM4_NO_UNROLL
    for (size_t first = 0; first < kStrideBlocks; first += kInFlight) {
      Lane x[kInFlight];
      SM4_UNROLL
      for (size_t i = 0; i < kInFlight; ++i) x[i] = source(first + i);
      Encrypt(reinterpret_cast<const uint32_t*>(key.words), 0, x,
              [&](size_t step) SM4_INLINE_LAMBDA {
                if (step % 2 == 0) between(first + step);
              });
      SM4_UNROLL
      for (size_t i = 0; i < kInFlight; ++i) sink(first + i, x[i]);
    }
  }

 private:
  static constexpr size_t kSteps = kRounds / 4;
  // Enough blocks to hide the instruction's latency, and one for each step.
  static constexpr size_t kInFlight = kSteps;

  template <size_t kCount>
  static SM4_INLINE void Expand(const uint8_t* keys, uint32_t* round_keys) {
    Lane x[kCount];
    SM4_UNROLL
    for (size_t i = 0; i < kCount; ++i) {
      x[i] =
          Isa::SwapWordBytes(Load<Lane>(keys + 16 * i)) ^ Load<Lane>(kKeyMask);
    }
    for (size_t round = 0; round < kRounds; round += 4) {
      SM4_UNROLL
      for (size_t i = 0; i < kCount; ++i) {
        x[i] =
            vsm4ekeyq_u32(x[i], Load<Lane>(&kScheduleConstants.words[round]));
        Store(x[i], &round_keys[i * kRounds + round]);
      }
    }
  }

  // Block i has the round keys from keys[i * key_step] on.
  template <size_t kCount>
  static SM4_INLINE void Encrypt(const uint32_t* keys, size_t key_step,
                                 Lane (&x)[kCount], const auto& after_step) {
    SM4_UNROLL
    for (Lane& block : x) block = Isa::SwapWordBytes(block);
    SM4_UNROLL
    for (size_t step = 0; step < kSteps; ++step) {
      SM4_UNROLL
      for (size_t i = 0; i < kCount; ++i) {
        x[i] = vsm4eq_u32(x[i], Load<Lane>(&keys[i * key_step + 4 * step]));
      }
      after_step(step);
    }
    SM4_UNROLL
    for (Lane& block : x) block = Isa::ReverseLaneBytes(block);
  }

  template <size_t kCount>
  static SM4_INLINE void CryptLoose(const uint32_t* keys, size_t key_step,
                                    const uint8_t* in, uint8_t* out,
                                    size_t blocks) {
    for (; blocks >= kCount; blocks -= kCount) {
      Lane x[kCount];
      SM4_UNROLL
      for (size_t i = 0; i < kCount; ++i, in += 16) x[i] = Load<Lane>(in);
      Encrypt(keys, key_step, x, [](size_t) {});
      SM4_UNROLL
      for (size_t i = 0; i < kCount; ++i, out += 16) Store(x[i], out);
    }
    if constexpr (kCount > 1) {
      CryptLoose<kCount / 2>(keys, key_step, in, out, blocks);
    }
  }
};

}  // namespace
}  // namespace simd

constinit const Kernel kNeonSm4e =
    simd::MakeKernel<simd::Sm4Instructions, simd::Sm4Instructions,
                     simd::NeonCrypto>(3072);

}  // namespace sm4
