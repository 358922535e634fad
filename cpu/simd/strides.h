// The loops over long messages, for any stride cipher and any GHASH.
//
// A stride cipher encrypts kStrides strides, one or two, seen as vectors
// numbered from 0:
//   MakeKey(round_keys, key)
//   Crypt(key, source, between, sink)
//   Counter(key, first).Crypt(key, between, sink)
// It takes vector i from source(i), calls between(i) for each even i, in order,
// among its rounds, and then gives the result to sink(i, vector).

#ifndef CPU_SIMD_STRIDES_H_
#define CPU_SIMD_STRIDES_H_

#include "cpu/kernel.h"
#include "cpu/simd/vector.h"

namespace sm4::simd {
namespace {

// A Counter for a cipher with no shortcut: it makes the blocks and feeds them
// in.
template <typename Cipher>
class PlainCounter {
 public:
  SM4_INLINE PlainCounter(const StrideKey& /*key*/, const Block& first)
      : words_(Isa::SwapWordBytes(Isa::RepeatLane(Load<Lane>(&first))) +
               Constant<V, uint32_t,
                        [](size_t i) { return i % 4 == 3 ? i / 4 : 0; }>()) {}

  SM4_INLINE void Crypt(const StrideKey& key, const auto& between,
                        const auto& sink) {
    const auto source = [&](size_t i) SM4_INLINE_LAMBDA {
      return Isa::SwapWordBytes(Advanced(i * sizeof(V) / 16));
    };
    Cipher::Crypt(key, source, between, sink);
    words_ = Advanced(kStrideBlocks);
  }

 private:
  using Isa = typename Cipher::Isa;
  using V = typename Isa::V;

  SM4_INLINE V Advanced(uint32_t blocks) const {
    return words_ + Isa::RepeatLane(Lane{0, 0, 0, blocks});
  }

  V words_;
};

// `Paired` takes Paired::kStrides at a time, and `Cipher` any one left over.
// `Narrow` is for loose blocks.
template <typename Cipher, typename Paired, typename Hash, typename Narrow>
class Strides {
 public:
  static void Crypt(const StrideKey& key, const uint8_t* in, uint8_t* out,
                    size_t strides, const uint8_t* before,
                    const uint8_t* after) {
    alignas(64) static constexpr uint8_t
        kZeros[kMaxCryptStrides * kStrideBytes] = {};
    if (before == nullptr) before = kZeros;
    if (after == nullptr) after = kZeros;
    Divide(strides, [&]<typename C>(size_t start, size_t end) {
      for (size_t at = start; at < end; at += C::kStrides * kStrideBytes) {
        CryptStep<C>(key, in + at, out + at, before + at, after + at);
      }
    });
  }

  [[gnu::noinline]] static void Ctr(const StrideKey& key, const Block& first,
                                    const uint8_t* in, uint8_t* out,
                                    size_t strides) {
    Divide(strides, [&]<typename C>(size_t start, size_t end) {
      typename C::Counter counter(key, Advanced(first, start));
      for (size_t at = start; at < end; at += C::kStrides * kStrideBytes) {
        const auto prefetch = [&](size_t i) SM4_INLINE_LAMBDA {
          Prefetch<C>(in + at, out + at, i);
        };
        counter.Crypt(key, prefetch, AddTo{in + at, out + at});
      }
    });
  }

  // GHASH runs between the rounds: a step behind them if it reads their output,
  // and else a step ahead. The one step that has no hashing takes `loose`.
  static void Gcm(const StrideKey& key, const Block& first, const uint8_t* in,
                  uint8_t* out, size_t strides, Hashed hashed,
                  const HashKey& hash_key, Block& hash, LooseBlocks loose) {
    const size_t lone = strides < Paired::kStrides ? strides : Paired::kStrides;
    const size_t step = lone * kStrideBytes;
    const size_t rest = (strides - lone) * kStrideBytes;
    if (hashed == Hashed::kInput) {
      Hash::HashBlocks(hash_key, in, step / 16, hash);
      CtrAndHash(key, first, in, out, rest, in + step, hash_key, hash);
      CtrAndLoose(key, Advanced(first, rest), in + rest, out + rest, lone,
                  loose);
    } else {
      CtrAndLoose(key, first, in, out, lone, loose);
      CtrAndHash(key, Advanced(first, step), in + step, out + step, rest, out,
                 hash_key, hash);
      Hash::HashBlocks(hash_key, out + rest, step / 16, hash);
    }
  }

 private:
  using V = typename Cipher::Isa::V;
  using HashVector = typename Hash::V;

  struct RunningHash {
    HashVector state;
    typename Hash::Sum sum = {};
  };

  // Calls run<C>(start, end) with the bytes that fall to each cipher.
  static SM4_INLINE void Divide(size_t strides, const auto& run) {
    const size_t end = strides * kStrideBytes;
    const size_t middle = end - strides % Paired::kStrides * kStrideBytes;
    if (middle > 0) run.template operator()<Paired>(0, middle);
    if constexpr (Paired::kStrides > 1) {
      if (middle < end) run.template operator()<Cipher>(middle, end);
    }
  }

  static SM4_INLINE Block Advanced(Block counter, size_t bytes) {
    const uint32_t count =
        __builtin_bswap32(Load<uint32_t>(&counter.bytes[12]));
    Store(__builtin_bswap32(count + bytes / 16), &counter.bytes[12]);
    return counter;
  }

  struct AddTo {
    SM4_INLINE void operator()(size_t i, V x) const {
      Store(x ^ Load<V>(in + i * sizeof(V)), out + i * sizeof(V));
    }
    const uint8_t* in;
    uint8_t* out;
  };

  // A step touches its text in one burst after its rounds, which the CPU's own
  // prefetching does not foresee. This asks for the next step's early.
  template <typename C>
  static SM4_INLINE void Prefetch(const uint8_t* in, uint8_t* out, size_t i) {
    SM4_UNROLL
    for (size_t line = 0; line < 2 * sizeof(V); line += 64) {
      const size_t at = C::kStrides * kStrideBytes + i * sizeof(V) + line;
      __builtin_prefetch(in + at);
      __builtin_prefetch(out + at);
    }
  }

  // Inlined into a loop, it has every address worked out first and spilled.
  template <typename C>
  [[gnu::noinline]] static void CryptStep(const StrideKey& key,
                                          const uint8_t* in, uint8_t* out,
                                          const uint8_t* before,
                                          const uint8_t* after) {
    const auto source = [=](size_t i) SM4_INLINE_LAMBDA {
      return Load<V>(in + i * sizeof(V)) ^ Load<V>(before + i * sizeof(V));
    };
    const auto prefetch = [=](size_t i)
                              SM4_INLINE_LAMBDA { Prefetch<C>(in, out, i); };
    C::Crypt(key, source, prefetch, AddTo{after, out});
  }

  // For one step.
  static SM4_INLINE void CtrAndLoose(const StrideKey& key, const Block& first,
                                     const uint8_t* in, uint8_t* out,
                                     size_t strides, LooseBlocks loose) {
    auto* const blocks = reinterpret_cast<uint8_t*>(loose.blocks);
    if constexpr (Narrow::kSteppedBlocks > 0) {
      if (loose.count > 0 && loose.count <= Narrow::kSteppedBlocks) {
        return Divide(strides, [&]<typename C>(size_t, size_t) {
          StepWithLoose<C>(key, first, in, out, loose);
        });
      }
    }
    if (loose.count > 0) {
      Narrow::CryptBlocks(*loose.keys, blocks, blocks, loose.count);
    }
    Ctr(key, first, in, out, strides);
  }

  template <typename C>
  [[gnu::noinline]] static void StepWithLoose(const StrideKey& key,
                                              const Block& first,
                                              const uint8_t* in, uint8_t* out,
                                              LooseBlocks loose) {
    constexpr size_t kEach =
        2 * sizeof(V) * kRounds / (C::kStrides * kStrideBytes);
    const RoundKeys keys = Narrow::EnterKeys(*loose.keys);
    typename Narrow::Stepped stepped(keys, loose);
    const auto between = [&](size_t i) SM4_INLINE_LAMBDA {
      Prefetch<C>(in, out, i);
      SM4_UNROLL
      for (size_t r = 0; r < kEach; ++r) stepped.Step(keys, i / 2 * kEach + r);
      if constexpr (Cipher::Isa::kRegisters < 32) KeepInMemory(stepped);
    };
    typename C::Counter(key, first).Crypt(key, between, AddTo{in, out});
    stepped.Finish(loose);
  }

  [[gnu::noinline]] static void CtrAndHash(
      const StrideKey& key, const Block& first, const uint8_t* in, uint8_t* out,
      size_t bytes, const uint8_t* text, const HashKey& hash_key, Block& hash) {
    if (bytes == 0) return;
    constexpr size_t kPairBytes = 2 * sizeof(HashVector);
    HashVector folded[kStrideBytes / kPairBytes];
    for (size_t i = 0; i < kStrideBytes / kPairBytes; ++i) {
      folded[i] = Hash::FoldPowers(&hash_key.powers[i * kPairBytes / 16]);
    }
    Divide(bytes / kStrideBytes, [&]<typename C>(size_t start, size_t end) {
      typename C::Counter counter(key, Advanced(first, start));
      RunningHash running = {Hash::Import(hash)};
      const auto reduce = [&]() SM4_INLINE_LAMBDA {
        running = RunningHash{Hash::Total(running.sum)};
      };
      for (size_t at = start; at < end; at += C::kStrides * kStrideBytes) {
        const auto between = [&](size_t i) SM4_INLINE_LAMBDA {
          Prefetch<C>(in + at, out + at, i);
          // The powers of H reach over one stride.
          if (C::kStrides > 1 && i * sizeof(V) == kStrideBytes) reduce();
          SM4_UNROLL
          for (size_t part = 0; part < 2 * sizeof(V); part += kPairBytes) {
            const size_t offset = i * sizeof(V) + part;
            const size_t place =
                C::kStrides > 1 ? offset % kStrideBytes : offset;
            const uint8_t* const pair = text + at + offset;
            Hash::Absorb(Load<HashVector>(pair),
                         Load<HashVector>(pair + sizeof(HashVector)),
                         &hash_key.powers[place / 16],
                         folded[place / kPairBytes], running.state,
                         running.sum);
          }
          if constexpr (Cipher::Isa::kRegisters < 32) KeepInMemory(running);
        };
        counter.Crypt(key, between, AddTo{in + at, out + at});
        reduce();
      }
      Hash::Export(running.state, hash);
    });
  }
};

}  // namespace
}  // namespace sm4::simd

#endif  // CPU_SIMD_STRIDES_H_
