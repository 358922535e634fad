// SM4's constants, derived at compile time from the algebra of its S-box:
//
//   S(x) = C inv'(C x + 0xd3) + 0xd3,
//
// where C is a circulant bit matrix and inv' inverts in SM4's GF(2^8). CPUs
// invert only in AES's GF(2^8), but a linear map carries one field to the
// other, so that S(x) = kAfterInverse(inv(kBeforeInverse(x))).

#ifndef CPU_SIMD_ALGEBRA_H_
#define CPU_SIMD_ALGEBRA_H_

#include <bit>
#include <cstddef>
#include <cstdint>

#include "cpu/kernel.h"

namespace sm4::simd {
namespace {

// A map on bytes: a bit matrix, then a constant added.
struct Affine {
  // `function` must be affine.
  static consteval Affine Of(auto function) {
    Affine map = {.columns = {}, .constant = static_cast<uint8_t>(function(0))};
    for (int i = 0; i < 8; ++i) map.columns[i] = function(1 << i) ^ function(0);
    return map;
  }

  constexpr uint8_t operator()(unsigned x) const {
    uint8_t sum = constant;
    for (int i = 0; i < 8; ++i) sum ^= (x >> i & 1) * columns[i];
    return sum;
  }

  // This map after `inner`.
  consteval Affine operator*(const Affine& inner) const {
    return Of([&](unsigned x) { return (*this)(inner(x)); });
  }

  consteval Affine Plus(uint8_t addend) const {
    return Of([&](unsigned x) { return (*this)(x) ^ addend; });
  }

  consteval Affine Linear() const { return Plus(constant); }

  consteval Affine Inverse() const {
    return Of([&](unsigned y) {
      unsigned x = 0;
      while ((*this)(x) != y) ++x;
      return x;
    });
  }

  uint8_t columns[8];
  uint8_t constant;
};

// The sum of the left rotations by i, for each bit i of `taps`.
consteval Affine Circulant(unsigned taps) {
  return Affine::Of([taps](uint8_t x) {
    uint8_t sum = 0;
    for (int i = 0; i < 8; ++i) sum ^= (taps >> i & 1) * std::rotl(x, i);
    return sum;
  });
}

constexpr uint8_t AesProduct(unsigned a, unsigned b) {
  unsigned product = 0;
  for (int i = 7; i >= 0; --i) {
    product = product << 1 ^ (product >> 7) * 0x11b ^ (b >> i & 1) * a;
  }
  return product;
}

constexpr uint8_t AesInverse(unsigned x) {
  uint8_t power = 1;  // Ends as x^254.
  for (int i = 0; i < 7; ++i) {
    power = AesProduct(power, x);
    power = AesProduct(power, power);
  }
  return power;
}

// From SM4's field to AES's: reads a byte as a polynomial, and evaluates it at
// a root of SM4's modulus.
consteval Affine FieldIsomorphism() {
  const auto evaluate = [](unsigned polynomial, unsigned point) {
    uint8_t value = 0;
    for (int i = 8; i >= 0; --i) {
      value = AesProduct(value, point) ^ (polynomial >> i & 1);
    }
    return value;
  };
  unsigned root = 0;
  while (evaluate(0x1f5, root) != 0) ++root;
  return Affine::Of([&](unsigned x) { return evaluate(x, root); });
}

inline constexpr uint8_t kSboxConstant = 0xd3;
inline constexpr Affine kSboxAffine = Circulant(0xcb).Plus(kSboxConstant);
inline constexpr Affine kBeforeInverse = FieldIsomorphism() * kSboxAffine;
inline constexpr Affine kAfterInverse =
    kSboxAffine * FieldIsomorphism().Inverse();

// Added to a byte first, this does the work of kBeforeInverse's constant.
inline constexpr uint8_t kSboxInputOffset = kSboxAffine.Inverse()(0);

// For tables made at compile time only: it is not constant-time.
constexpr uint8_t Sbox(unsigned x) {
  return kAfterInverse(AesInverse(kBeforeInverse(x)));
}
static_assert(Sbox(0x00) == 0xd6 && Sbox(0x01) == 0x90 && Sbox(0xff) == 0x48,
              "must agree with the table in GB/T 32907");

// Backends that invert keep each state byte in this basis through all the
// rounds, so that an S-box's input needs no map of its own.
inline constexpr Affine kIntoBasis = kBeforeInverse.Linear();
inline constexpr Affine kOutOfBasis = kIntoBasis.Inverse();

// The linear layer that follows the S-boxes.
enum class Layer : uint8_t { kCipher, kKeySchedule };

constexpr uint32_t Diffuse(Layer layer, uint32_t x) {
  return layer == Layer::kCipher ? x ^ std::rotl(x, 2) ^ std::rotl(x, 10) ^
                                       std::rotl(x, 18) ^ std::rotl(x, 24)
                                 : x ^ std::rotl(x, 13) ^ std::rotl(x, 23);
}

// All that lies between one inverse and the next round's state, for the part of
// the layer that carries a byte `distance` places up, around the word. In the
// cipher's layer, parts 1 and 2 both equal the sum of parts 0 and 3.
consteval Affine LayerPart(Layer layer, int distance) {
  const Affine part = Affine::Of([&](unsigned x) {
    return static_cast<uint8_t>(Diffuse(layer, x) >> (8 * distance));
  });
  return kIntoBasis * part * kAfterInverse;
}

// The key schedule's constants, FK and CK.
inline constexpr uint32_t kKeyMask[4] = {0xa3b1bac6, 0x56aa3350, 0x677d9197,
                                         0xb27022dc};
inline constexpr RoundKeys kScheduleConstants = [] {
  RoundKeys constants = {};
  for (size_t i = 0; i < 4 * kRounds; ++i) {
    constants.words[i / 4] = constants.words[i / 4] << 8 | (7 * i % 256);
  }
  return constants;
}();

}  // namespace
}  // namespace sm4::simd

#endif  // CPU_SIMD_ALGEBRA_H_
