// The keys at one moment. Requests read one with no lock.

#ifndef SERVER_KEYRING_SNAPSHOT_H_
#define SERVER_KEYRING_SNAPSHOT_H_

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "server/keyring/named_key.h"

namespace sm4d {

class KeySnapshot {
 public:
  using ByName = std::map<std::string, NamedKeyPtr, std::less<>>;

  struct Found {
    NamedKeyPtr key;
    // One of the key's, in any state.
    const KeyVersion* version;
  };

  const ByName& keys() const { return by_name_; }

  // Both fail with kNotFound. Only AEAD keys are named by id.
  absl::StatusOr<NamedKeyPtr> Find(std::string_view name) const;
  absl::StatusOr<const Found*> FindById(const KeyId& id) const;

  // Adds the key, or replaces the one of its name with it.
  void Put(const NamedKeyPtr& key);

 private:
  ByName by_name_;
  std::map<KeyId, Found> by_id_;
};

}  // namespace sm4d

#endif  // SERVER_KEYRING_SNAPSHOT_H_
