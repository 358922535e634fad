// SM3's compression function (GB/T 32905), with one message in each element of
// a vector.

#ifndef CPU_SIMD_SM3_H_
#define CPU_SIMD_SM3_H_

#include <bit>

#include "cpu/kernel.h"
#include "cpu/simd/vector.h"

namespace sm4::simd {
namespace {

template <typename Isa>
class Sm3 {
 public:
  static void Compress(const Row (&block)[4], Row (&state)[2]) {
    SM4_NO_UNROLL
    for (size_t lane = 0; lane < kLanes; lane += sizeof(V) / 4) {
      V words[kSteps + 4];
      for (size_t i = 0; i < 4; ++i) {
        LoadWords(&block[i].lanes[lane], words + 4 * i);
      }
      V before[8];
      for (size_t i = 0; i < 2; ++i) {
        LoadWords(&state[i].lanes[lane], before + 4 * i);
      }
      V x[8];
      SM4_UNROLL
      for (size_t i = 0; i < 8; ++i) x[i] = before[i];
      Steps<0, 12>(words, x);
      Steps<12, 16>(words, x);
      Steps<16, kSteps>(words, x);
      SM4_UNROLL
      for (size_t i = 0; i < 8; ++i) before[i] ^= x[i];
      for (size_t i = 0; i < 2; ++i) {
        StoreWords(before + 4 * i, &state[i].lanes[lane]);
      }
    }
  }

 private:
  using V = typename Isa::V;
  static constexpr size_t kSteps = 64;

  struct Constants {
    uint32_t words[kSteps];
  };
  static constexpr Constants kConstants = [] {
    Constants constants = {};
    for (int i = 0; i < int{kSteps}; ++i) {
      constants.words[i] = std::rotl(i < 16 ? 0x79cc4519u : 0x7a879d8au, i);
    }
    return constants;
  }();

  // Word i of each of the blocks goes to words[i].
  static SM4_INLINE void LoadWords(const Block* blocks, V* words) {
    V rows[4];
    SM4_UNROLL
    for (size_t i = 0; i < 4; ++i) {
      rows[i] = Isa::SwapWordBytes(Load<V>(blocks + i * sizeof(V) / 16));
    }
    Transpose<uint32_t>(rows);
    SM4_UNROLL
    for (size_t i = 0; i < 4; ++i) words[i] = rows[i];
  }

  static SM4_INLINE void StoreWords(const V* words, Block* blocks) {
    V rows[4] = {words[0], words[1], words[2], words[3]};
    Transpose<uint32_t>(rows);
    SM4_UNROLL
    for (size_t i = 0; i < 4; ++i) {
      Store(Isa::SwapWordBytes(rows[i]), blocks + i * sizeof(V) / 16);
    }
  }

  // The standard's P0 and P1.
  template <int kFirst, int kSecond>
  static SM4_INLINE V Permute(V x) {
    return Isa::Xor3(x, RotateLeft<kFirst>(x), RotateLeft<kSecond>(x));
  }

  // The message is expanded on the way, in time that the steps leave idle.
  template <size_t kFrom, size_t kTo>
  static SM4_INLINE void Steps(V (&words)[kSteps + 4], V (&x)[8]) {
    SM4_NO_UNROLL
    for (size_t first = kFrom; first < kTo; first += 4) {
      SM4_UNROLL
      for (size_t r = 0; r < 4; ++r) {
        V* const w = &words[first + r];
        if constexpr (kFrom >= 12) {
          w[4] = Isa::Xor3(
              Permute<15, 23>(Isa::Xor3(w[-12], w[-5], RotateLeft<15>(w[1]))),
              RotateLeft<7>(w[-9]), w[-2]);
        }
        // In place of moving the words along, each step renames them.
        const auto word = [&](size_t half, size_t i) -> V& {
          return x[4 * half + (i + 4 - r) % 4];
        };
        V &a = word(0, 0), &b = word(0, 1), &c = word(0, 2), &d = word(0, 3);
        V &e = word(1, 0), &f = word(1, 1), &g = word(1, 2), &h = word(1, 3);
        const V rotated = RotateLeft<12>(a);
        const V mixed =
            RotateLeft<7>(rotated + kConstants.words[first + r] + e);
        const V left =
            kFrom < 16 ? Isa::Xor3(a, b, c) : (a & (b | c)) | (b & c);
        const V right = kFrom < 16 ? Isa::Xor3(e, f, g) : (e & f) | (~e & g);
        d = d + (w[0] ^ w[4]) + left + (mixed ^ rotated);
        h = Permute<9, 17>(h + w[0] + right + mixed);
        b = RotateLeft<9>(b);
        f = RotateLeft<19>(f);
      }
    }
  }
};

}  // namespace
}  // namespace sm4::simd

#endif  // CPU_SIMD_SM3_H_
