// Vault's Transit engine, in a development server of its own on loopback. It
// has neither TLS nor an audit device, so it runs at its fastest.

#ifndef BENCH_VAULT_H_
#define BENCH_VAULT_H_

#include <memory>
#include <string>
#include <vector>

#include "bench/testbed.h"

namespace sm4d::bench {

class Vault {
 public:
  // Null if `./run build` has not installed it.
  static std::unique_ptr<Vault> Start(const Testbed& bed);

  const Child& server() const { return server_; }
  // With its version.
  std::string Name();

  // The request that seals `values` under one aes128-gcm96 key.
  static std::string BatchOf(const std::vector<std::string>& values);
  // Thread-safe.
  std::string Encrypt(const std::string& batch);
  // Throws unless what Encrypt returned opens to what `batch` held.
  void CheckOpens(const std::string& reply, const std::string& batch);

 private:
  explicit Vault(const Testbed& bed);

  // Posts `body`, or gets if it is empty.
  absl::StatusOr<std::string> Ask(const std::string& path,
                                  const std::string& body);

  const std::string address_ = FreeLoopbackAddress();
  const std::string token_;
  const File log_;
  Child server_;
};

}  // namespace sm4d::bench

#endif  // BENCH_VAULT_H_
