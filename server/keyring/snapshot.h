// The keys at one moment. Requests read one with no lock.

#ifndef SERVER_KEYRING_SNAPSHOT_H_
#define SERVER_KEYRING_SNAPSHOT_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/purpose.h"
#include "server/format/key_material.h"

namespace sm4d {

struct KeyVersion {
  uint32_t number;
  // In Unix seconds.
  int64_t created_at;
  bool imported;
  KeyLease material;
};

struct NamedKey {
  std::string name;
  Purpose purpose;
  // Oldest first, and never empty.
  std::vector<KeyVersion> versions;
};

using NamedKeyPtr = std::shared_ptr<const NamedKey>;

class KeySnapshot {
 public:
  using ByName = std::map<std::string, NamedKeyPtr, std::less<>>;

  struct Found {
    NamedKeyPtr key;
    KeyLease material;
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
