// Hex that holds no secret: this is not constant-time.

#ifndef SERVER_JOBS_HEX_H_
#define SERVER_JOBS_HEX_H_

#include <openssl/crypto.h>

#include <string>
#include <string_view>

namespace sm4d {

inline bool DecodeHexDigits(std::string_view digits, std::string& out) {
  out.resize(digits.size() / 2);
  for (size_t i = 0; i < out.size(); ++i) {
    const int high = OPENSSL_hexchar2int(digits[2 * i]);
    const int low = OPENSSL_hexchar2int(digits[2 * i + 1]);
    if (high < 0 || low < 0) return false;
    out[i] = static_cast<char>(high << 4 | low);
  }
  return digits.size() % 2 == 0;
}

}  // namespace sm4d

#endif  // SERVER_JOBS_HEX_H_
