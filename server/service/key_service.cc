#include "server/service/key_service.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

namespace sm4d {

absl::StatusOr<KeyLease> KeyAccess::LeaseToEncrypt(
    std::string_view name) const {
  SM4D_ASSIGN_OR_RETURN(const NamedKeyPtr key, snapshot_->Find(name));
  if (key->purpose != Purpose::kAead) {
    return Error(Code::kFailedPrecondition,
                 "key {} has purpose {}, which is for raw calls; records and "
                 "objects need an aead key",
                 Quoted(name), NameOf(key->purpose));
  }
  return key->versions.back().material;
}

absl::StatusOr<KeyLease> KeyAccess::LeaseToDecrypt(const KeyId& id) const {
  SM4D_ASSIGN_OR_RETURN(const auto* found, snapshot_->FindById(id));
  return found->material;
}

absl::StatusOr<RawKey> KeyAccess::LeaseForRaw(const KeyChoice& choice,
                                              Direction direction) const {
  SM4D_ASSIGN_OR_RETURN(const NamedKeyPtr key, snapshot_->Find(choice.name));
  if (key->purpose == Purpose::kAead) {
    return Error(
        Code::kFailedPrecondition,
        "key {} has purpose aead, which is for records and objects; raw calls "
        "need a key made with another --purpose, such as gcm or ctr",
        Quoted(key->name));
  }
  if (direction == Direction::kEncrypt &&
      (key->purpose == Purpose::kCbc || key->purpose == Purpose::kEcb)) {
    return Error(Code::kFailedPrecondition,
                 "key {} has purpose {}, which only decrypts old data; encrypt "
                 "with an aead or gcm key",
                 Quoted(key->name), NameOf(key->purpose));
  }
  const size_t versions = key->versions.size();
  if (choice.version == 0 && versions > 1) {
    return Error(Code::kFailedPrecondition,
                 "key {} has {} versions, and raw data does not say which is "
                 "its own; name one, as with --version",
                 Quoted(key->name), versions);
  }
  if (choice.version > versions) {
    return Error(Code::kNotFound, "key {} has no version {}; its newest is {}",
                 Quoted(key->name), choice.version, versions);
  }
  return RawKey{key->purpose,
                key->versions[std::max(choice.version, 1u) - 1].material};
}

absl::StatusOr<NamedKeyPtr> KeyAccess::Describe(std::string_view name) const {
  return snapshot_->Find(name);
}

absl::StatusOr<NamedKeyPtr> KeyAccess::DescribeById(Bytes id) const {
  KeyId fixed = {};
  if (id.size() != fixed.size()) {
    return Error(Code::kInvalidArgument, "a key id has 8 bytes, not {}",
                 id.size());
  }
  std::ranges::copy(id, fixed.begin());
  SM4D_ASSIGN_OR_RETURN(const auto* found, snapshot_->FindById(fixed));
  return found->key;
}

std::vector<NamedKeyPtr> KeyAccess::List(std::string_view after,
                                         size_t count) const {
  std::vector<NamedKeyPtr> page;
  const KeySnapshot::ByName& keys = snapshot_->keys();
  for (auto next = keys.upper_bound(after);
       next != keys.end() && page.size() < count; ++next) {
    page.push_back(next->second);
  }
  return page;
}

// The one caller there is, the administrator, may use every key.
KeyAccess KeyService::AccessFor(const Caller& /*caller*/) const {
  return KeyAccess(keyring_.snapshot());
}

void KeyService::Create(Call call, std::string name, Purpose purpose,
                        Reply<NamedKeyPtr> reply) {
  Change(
      std::move(call), "created",
      [this, name = std::move(name), purpose] {
        return keyring_.Create(name, purpose);
      },
      std::move(reply));
}

void KeyService::Import(Call call, std::string name, Purpose purpose,
                        SecretBytes bytes, bool new_version,
                        Reply<NamedKeyPtr> reply) {
  Change(
      std::move(call), "imported",
      [this, name = std::move(name), purpose, bytes = std::move(bytes),
       new_version] {
        return keyring_.Import(name, purpose, bytes, new_version);
      },
      std::move(reply));
}

void KeyService::Rotate(Call call, std::string name, Reply<NamedKeyPtr> reply) {
  Change(
      std::move(call), "rotated",
      [this, name = std::move(name)] { return keyring_.Rotate(name); },
      std::move(reply));
}

void KeyService::Change(
    Call call, std::string_view verb,
    absl::AnyInvocable<absl::StatusOr<NamedKeyPtr>()> change,
    Reply<NamedKeyPtr> reply) {
  storage_threads_.Post(
      Priority::kInteractive,
      [call = std::move(call), verb, change = std::move(change),
       reply = std::move(reply)]() mutable {
        const absl::Status wanted = call.urgency.StillWanted();
        absl::StatusOr<NamedKeyPtr> key = wanted.ok() ? change() : wanted;
        if (key.ok()) {
          const KeyVersion& version = (*key)->versions.back();
          spdlog::info("{} {} key {}: version {}, id {}", call.caller.name,
                       verb, (*key)->name, version.number,
                       Hex(version.material->id));
        } else {
          spdlog::warn("a key was not {}: {}", verb, MessageOf(key.status()));
        }
        reply(std::move(key));
      });
}

}  // namespace sm4d
