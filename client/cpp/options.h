// Where a daemon is, how to prove to it who calls, and what to leave to it.

#ifndef CLIENT_CPP_OPTIONS_H_
#define CLIENT_CPP_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sm4d {

// Where objects and records are encrypted and decrypted. docs/access.md says
// what kClient needs, and when kAuto means it.
enum class CipherIn : uint8_t { kAuto, kClient, kDaemon };

inline std::optional<CipherIn> CipherInNamed(std::string_view name) {
  if (name == "auto") return CipherIn::kAuto;
  if (name == "client") return CipherIn::kClient;
  if (name == "daemon") return CipherIn::kDaemon;
  return std::nullopt;
}

// Each that is left empty comes from the variable named beside it.
struct ClientOptions {
  // "HOST:PORT", which means TLS; or "unix:PATH", or the path of a socket or a
  // state folder. $SM4D_SERVER, or else the socket in the default state folder.
  std::string address;
  // The token itself, or else a file that holds it: $SM4D_TOKEN_FILE. To renew
  // a token, replace the file; the next call uses the new one.
  std::string token;
  std::string token_file;
  // PEM. The authorities to trust: $SM4D_CA_FILE, or else the system's.
  std::string ca_file;
  // PEM. A client certificate and its key: $SM4D_CERT_FILE,
  // $SM4D_CERT_KEY_FILE.
  std::string cert_file;
  std::string cert_key_file;
  // $SM4D_CIPHER_IN, or else kAuto.
  std::optional<CipherIn> cipher_in;
};

}  // namespace sm4d

#endif  // CLIENT_CPP_OPTIONS_H_
