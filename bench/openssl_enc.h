// `openssl enc`, the peer of what works on files.

#ifndef BENCH_OPENSSL_ENC_H_
#define BENCH_OPENSSL_ENC_H_

#include <cstdint>
#include <string>
#include <vector>

namespace sm4d::bench {

class OpenSslEnc {
 public:
  // Writes a random password there.
  explicit OpenSslEnc(std::string password_file,
                      std::string cipher = "-sm4-ctr");

  std::string Name() const;

  std::vector<std::string> Command(std::vector<std::string> arguments) const;
  // What the command makes of `text`, in either direction. For SM4 alone.
  std::vector<uint8_t> Apply(std::vector<uint8_t> text) const;

 private:
  std::string password_file_;
  std::string password_;
  std::string cipher_;
};

}  // namespace sm4d::bench

#endif  // BENCH_OPENSSL_ENC_H_
