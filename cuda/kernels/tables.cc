#include "cpu/simd/algebra.h"
#include "cuda/kernels/kernels.h"

namespace sm4::gpu {

const Tables& HostTables() {
  static constexpr Tables kTables = [] {
    Tables tables = {};
    for (unsigned x = 0; x < 256; ++x) {
      tables.s[x] = simd::Sbox(x);
      for (unsigned byte = 0; byte < 4; ++byte) {
        tables.t[byte][x] = simd::Diffuse(simd::Layer::kCipher,
                                          uint32_t{tables.s[x]} << 8 * byte);
      }
    }
    return tables;
  }();
  return kTables;
}

}  // namespace sm4::gpu
