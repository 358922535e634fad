// Managing keys, and leasing them to the other services.

#ifndef SERVER_SERVICE_KEY_SERVICE_H_
#define SERVER_SERVICE_KEY_SERVICE_H_

#include <string>
#include <string_view>
#include <vector>

#include "server/format/raw_cipher.h"
#include "server/keyring/keyring.h"
#include "server/service/call.h"

namespace sm4d {

struct KeyChoice {
  std::string_view name;
  // Zero stands for the only one.
  uint32_t version = 0;
};

// The keys that one call may use, as they stood when it began.
class KeyAccess {
 public:
  explicit KeyAccess(std::shared_ptr<const KeySnapshot> snapshot)
      : snapshot_(std::move(snapshot)) {}

  // The newest version of an AEAD key.
  absl::StatusOr<KeyLease> LeaseToEncrypt(std::string_view name) const;
  absl::StatusOr<KeyLease> LeaseToDecrypt(const KeyId& id) const;
  // A key for a standard mode, if its purpose allows `direction`.
  absl::StatusOr<RawKey> LeaseForRaw(const KeyChoice& choice,
                                     Direction direction) const;

  absl::StatusOr<NamedKeyPtr> Describe(std::string_view name) const;
  absl::StatusOr<NamedKeyPtr> DescribeById(Bytes id) const;
  // At most `count` keys whose names follow `after`.
  std::vector<NamedKeyPtr> List(std::string_view after, size_t count) const;
  size_t size() const { return snapshot_->keys().size(); }

 private:
  std::shared_ptr<const KeySnapshot> snapshot_;
};

class KeyService {
 public:
  // Changes wait for the disk, so they run on `storage_threads`.
  KeyService(Keyring& keyring, ThreadPool& storage_threads)
      : keyring_(keyring), storage_threads_(storage_threads) {}

  KeyAccess AccessFor(const Caller& caller) const;

  void Create(Call call, std::string name, Purpose purpose,
              Reply<NamedKeyPtr> reply);
  void Import(Call call, std::string name, Purpose purpose, SecretBytes bytes,
              bool new_version, Reply<NamedKeyPtr> reply);
  void Rotate(Call call, std::string name, Reply<NamedKeyPtr> reply);

 private:
  void Change(Call call, std::string_view verb,
              absl::AnyInvocable<absl::StatusOr<NamedKeyPtr>()> change,
              Reply<NamedKeyPtr> reply);

  Keyring& keyring_;
  ThreadPool& storage_threads_;
};

}  // namespace sm4d

#endif  // SERVER_SERVICE_KEY_SERVICE_H_
