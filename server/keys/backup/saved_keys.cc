#include "server/keys/backup/saved_keys.h"

namespace sm4d {
namespace {

void CopyVersion(const auto& from, auto& to) {
  to.state = from.state;
  to.id = from.id;
  to.material = from.material;
  to.created_at = from.created_at;
  to.imported = from.imported;
  to.revision = from.revision;
  to.destroy_at = from.destroy_at;
  to.renumbered_from = from.renumbered_from;
}

void CopyUses(const auto& from, auto& to) {
  to.encryptions = from.encryptions;
  to.decryptions = from.decryptions;
  to.last_used_at = from.last_used_at;
}

template <typename To>
To WithNoVersions(const auto& from) {
  To to = {from.name, from.purpose};
  to.rotation_period = from.rotation_period;
  to.schedule_set_at = from.schedule_set_at;
  to.allow_encrypt = from.allow_encrypt;
  return to;
}

}  // namespace

std::vector<SavedKey> SavedKeysOf(const KeySnapshot& keys) {
  std::vector<SavedKey> all;
  for (const auto& [name, key] : keys.keys()) {
    SavedKey& saved = all.emplace_back(WithNoVersions<SavedKey>(*key));
    for (const KeyVersion& version : key->versions) {
      CopyVersion(version, saved.versions.emplace_back());
      CopyUses(*version.use, saved.versions.back());
    }
  }
  return all;
}

std::vector<NamedKey> NamedKeysOf(const std::vector<SavedKey>& saved) {
  std::vector<NamedKey> all;
  for (const SavedKey& from : saved) {
    NamedKey& key = all.emplace_back(WithNoVersions<NamedKey>(from));
    for (const SavedVersion& version : from.versions) {
      KeyVersion& to = key.versions.emplace_back();
      to.number = key.versions.size();
      CopyVersion(version, to);
      CopyUses(version, *to.use);
    }
  }
  return all;
}

}  // namespace sm4d
