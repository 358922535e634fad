// The loops over long messages, for any stride cipher and any GHASH.
//
// A stride cipher encrypts kStrides strides, one or two, seen as vectors
// numbered from 0:
//   MakeKey(round_keys, key)
//   Crypt(key, source, between, sink)
//   Counter(key, first).Crypt(key, between, sink)
// It takes vector i from source(i), calls between(i) somewhere among its
// rounds, and then gives the result to sink(i, vector).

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
template <typename Cipher, typename Paired, typename Hash>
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

  // GHASH runs between the rounds. Output exists only once its rounds are over,
  // so when that is what is hashed, the hash runs one step behind.
  static void Gcm(const StrideKey& key, const Block& first, const uint8_t* in,
                  uint8_t* out, size_t strides, Hashed hashed,
                  const HashKey& hash_key, Block& hash) {
    if (hashed == Hashed::kInput) {
      CtrAndHash(key, first, in, out, strides, in, hash_key, hash);
      return;
    }
    const size_t lag = strides < Paired::kStrides ? strides : Paired::kStrides;
    const size_t ahead = lag * kStrideBytes;
    Ctr(key, first, in, out, lag);
    CtrAndHash(key, Advanced(first, ahead), in + ahead, out + ahead,
               strides - lag, out, hash_key, hash);
    Hash::HashBlocks(hash_key, out + strides * kStrideBytes - ahead, ahead / 16,
                     hash);
  }

 private:
  using V = typename Cipher::Isa::V;
  using HashVector = typename Hash::V;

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
    __builtin_prefetch(in + C::kStrides * kStrideBytes + i * sizeof(V));
    __builtin_prefetch(out + C::kStrides * kStrideBytes + i * sizeof(V));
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

  [[gnu::noinline]] static void CtrAndHash(const StrideKey& key,
                                           const Block& first,
                                           const uint8_t* in, uint8_t* out,
                                           size_t strides, const uint8_t* text,
                                           const HashKey& hash_key,
                                           Block& hash) {
    Divide(strides, [&]<typename C>(size_t start, size_t end) {
      typename C::Counter counter(key, Advanced(first, start));
      Lane state = Hash::Import(hash);
      for (size_t at = start; at < end; at += C::kStrides * kStrideBytes) {
        typename Hash::Sum sum = Hash::Start(state, hash_key.powers);
        const auto between = [&](size_t i) SM4_INLINE_LAMBDA {
          Prefetch<C>(in + at, out + at, i);
          // The powers of H reach over one stride.
          if (C::kStrides > 1 && i * sizeof(V) == kStrideBytes) {
            sum = Hash::Start(Hash::Total(sum), hash_key.powers);
          }
          SM4_UNROLL
          for (size_t part = 0; part < sizeof(V); part += sizeof(HashVector)) {
            const size_t offset = i * sizeof(V) + part;
            const size_t power =
                (C::kStrides > 1 ? offset % kStrideBytes : offset) / 16;
            Hash::Absorb(Load<HashVector>(text + at + offset),
                         &hash_key.powers[power], sum);
          }
          if constexpr (Cipher::Isa::kRegisters < 32) KeepInMemory(sum);
        };
        counter.Crypt(key, between, AddTo{in + at, out + at});
        state = Hash::Total(sum);
      }
      Hash::Export(state, hash);
    });
  }
};

}  // namespace
}  // namespace sm4::simd

#endif  // CPU_SIMD_STRIDES_H_
