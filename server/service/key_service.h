// Managing keys, and leasing them to the other services.

#ifndef SERVER_SERVICE_KEY_SERVICE_H_
#define SERVER_SERVICE_KEY_SERVICE_H_

#include <string>
#include <string_view>
#include <vector>

#include "server/format/raw_cipher.h"
#include "server/keyring/keyring.h"
#include "server/service/backup_service.h"
#include "server/service/call.h"

namespace sm4d {

struct KeyChoice {
  std::string_view name;
  // Zero stands for the only one.
  uint32_t version = 0;
};

// The keys that one call may use, as they stood when it began. Each function
// checks the caller's grants, and notes the key on the call's receipt. `uses`
// is how many items the lease is for.
class KeyAccess {
 public:
  KeyAccess(std::shared_ptr<const KeySnapshot> snapshot, const Call& call)
      : snapshot_(std::move(snapshot)),
        caller_(call.caller),
        receipt_(call.receipt) {}

  // The newest version of an AEAD key.
  absl::StatusOr<KeyLease> LeaseToEncrypt(
      std::string_view name, size_t uses = 1,
      Operation operation = Operation::kEncrypt) const;
  absl::StatusOr<KeyLease> LeaseToDecrypt(
      const KeyId& id, size_t uses = 1,
      Operation operation = Operation::kDecrypt) const;
  // The newest version of the key that `id` is a version of.
  absl::StatusOr<KeyLease> LeaseNewestOf(const KeyId& id, size_t uses,
                                         Operation operation) const;
  // A key for a standard mode, if its purpose allows `direction`.
  absl::StatusOr<RawKey> LeaseForRaw(const KeyChoice& choice,
                                     Direction direction,
                                     size_t uses = 1) const;

  absl::StatusOr<NamedKeyPtr> Describe(std::string_view name) const;
  absl::StatusOr<NamedKeyPtr> DescribeById(Bytes id) const;
  // At most `count` keys whose names follow `after`.
  std::vector<NamedKeyPtr> List(std::string_view after, size_t count) const;

  // Whether the caller may do `operation` on a key, which need not exist.
  absl::Status Check(Operation operation, std::string_view name) const;

 private:
  absl::StatusOr<const KeySnapshot::Found*> FindById(const KeyId& id,
                                                     Operation operation) const;
  KeyLease Lease(const NamedKey& key, const KeyVersion& version) const;

  std::shared_ptr<const KeySnapshot> snapshot_;
  Caller caller_;
  std::shared_ptr<Receipt> receipt_;
};

class KeyService {
 public:
  // Changes wait for the disk, so they run on the storage thread.
  KeyService(const KeyResources& resources, BackupService& /*backups*/)
      : keyring_(resources.keyring),
        storage_threads_(resources.storage_thread) {}

  KeyAccess AccessFor(const Call& call) const;
  size_t key_count() const { return keyring_.snapshot()->keys().size(); }

  // About once a second and at the end, on the storage thread.
  void Tick() {}

  void Create(Call call, std::string name, Purpose purpose,
              Reply<NamedKeyPtr> reply);
  void Import(Call call, std::string name, Purpose purpose, SecretBytes bytes,
              bool new_version, Reply<NamedKeyPtr> reply);
  void Rotate(Call call, std::string name, Reply<NamedKeyPtr> reply);

 private:
  void Change(Call call, const std::string& name, std::string_view verb,
              absl::AnyInvocable<absl::StatusOr<NamedKeyPtr>()> change,
              Reply<NamedKeyPtr> reply);

  Keyring& keyring_;
  ThreadPool& storage_threads_;
};

}  // namespace sm4d

#endif  // SERVER_SERVICE_KEY_SERVICE_H_
