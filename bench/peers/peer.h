// Other people's SM4, behind our Job: baselines for the benchmarks, and the
// source of right answers for the tests.

#ifndef BENCH_PEERS_PEER_H_
#define BENCH_PEERS_PEER_H_

#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <string>

#include "sm4/job.h"

namespace sm4d::peers {

// Made for one operation. Throws std::runtime_error if its library refuses.
class Peer {
 public:
  virtual ~Peer() = default;

  // With the library's version.
  virtual std::string name() const = 0;

  // Runs valid Jobs and sets their results. It sets a key up only when a Job's
  // differs from the one before. A failed tag leaves the output unspecified.
  virtual void Run(std::span<sm4::Job> jobs) = 0;
};

// A Peer for a library that takes one message at a time.
class SerialPeer : public Peer {
 public:
  void Run(std::span<sm4::Job> jobs) final {
    for (sm4::Job& job : jobs) {
      if (job.key != key_) SetKey(job);
      key_ = job.key;
      job.result =
          Crypt(job) ? sm4::Result::kOk : sm4::Result::kAuthenticationFailed;
    }
  }

 private:
  virtual void SetKey(const sm4::Job& job) = 0;
  // Returns false if a tag fails.
  virtual bool Crypt(const sm4::Job& job) = 0;

  const sm4::Key* key_ = nullptr;
};

// Each returns null if its library lacks the operation.
std::unique_ptr<Peer> MakeLibgcrypt(sm4::Op op);
std::unique_ptr<Peer> MakeOpenSsl(sm4::Op op);
// For Jobs of kHmacSm3, all of which are under `key`.
std::unique_ptr<Peer> MakeOpenSslHmac(std::span<const uint8_t> key);
// Seals with AES-128-GCM in place of SM4-GCM, for comparing speeds.
std::unique_ptr<Peer> MakeOpenSslAes(sm4::Op op);

// Keeps libgcrypt off some instruction sets, named as in its manual and joined
// by colons. Works only before libgcrypt's first use.
void DisableLibgcryptFeatures(const std::string& features);

// Whether the operation runs the mode forward.
constexpr bool Encrypts(sm4::Op op) {
  using enum sm4::Op;
  return op == kCtr || op == kGcmSeal || op == kCcmSeal || op == kEcbEncrypt ||
         op == kCbcEncrypt || op == kCfbEncrypt || op == kOfb ||
         op == kSivSeal || op == kXtsIeeeEncrypt || op == kXtsGbEncrypt;
}

// The key, followed by the tweak key if there is one.
inline std::array<uint8_t, 32> JoinedKey(const sm4::Job& job) {
  std::array<uint8_t, 32> key = {};
  std::ranges::copy(job.key->bytes(), key.begin());
  if (job.tweak_key != nullptr) {
    std::ranges::copy(job.tweak_key->bytes(), &key[16]);
  }
  return key;
}

}  // namespace sm4d::peers

#endif  // BENCH_PEERS_PEER_H_
