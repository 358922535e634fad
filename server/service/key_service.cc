#include "server/service/key_service.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

namespace sm4d {

absl::Status KeyAccess::Check(Operation operation,
                              std::string_view name) const {
  absl::Status granted = caller_.Check(operation, name);
  if (!granted.ok() && snapshot_->keys().contains(name)) {
    receipt_->refused_keys.emplace(name);
  }
  return granted;
}

// An unknown id and a forbidden one get the same answer, so that neither ids
// nor names can be probed.
absl::StatusOr<const KeySnapshot::Found*> KeyAccess::FindById(
    const KeyId& id, Operation operation) const {
  auto found = snapshot_->FindById(id);
  if (caller_.MayOnEveryKey(operation) ||
      (found.ok() && Check(operation, (*found)->key->name).ok())) {
    return found;
  }
  return Error(Code::kPermissionDenied,
               "caller {} has no {} grant on a key with id {}; an "
               "administrator can give one with `sm4ctl grant add`",
               Quoted(caller_.name), NameOf(operation), Hex(id));
}

KeyLease KeyAccess::Lease(const NamedKey& key,
                          const KeyVersion& version) const {
  receipt_->keys.emplace(key.name, version.number);
  return version.material;
}

absl::StatusOr<KeyLease> KeyAccess::LeaseToEncrypt(std::string_view name,
                                                   size_t /*uses*/,
                                                   Operation operation) const {
  SM4D_RETURN_IF_ERROR(Check(operation, name));
  SM4D_ASSIGN_OR_RETURN(const NamedKeyPtr key, snapshot_->Find(name));
  if (key->purpose != Purpose::kAead) {
    return Error(Code::kFailedPrecondition,
                 "key {} has purpose {}, which is for raw calls; records and "
                 "objects need an aead key",
                 Quoted(name), NameOf(key->purpose));
  }
  return Lease(*key, key->versions.back());
}

absl::StatusOr<KeyLease> KeyAccess::LeaseToDecrypt(const KeyId& id,
                                                   size_t /*uses*/,
                                                   Operation operation) const {
  SM4D_ASSIGN_OR_RETURN(const auto* found, FindById(id, operation));
  return Lease(*found->key,
               *std::ranges::find(found->key->versions, found->material,
                                  &KeyVersion::material));
}

absl::StatusOr<KeyLease> KeyAccess::LeaseNewestOf(const KeyId& id, size_t uses,
                                                  Operation operation) const {
  SM4D_ASSIGN_OR_RETURN(const auto* found, FindById(id, operation));
  return LeaseToEncrypt(found->key->name, uses, operation);
}

absl::StatusOr<RawKey> KeyAccess::LeaseForRaw(const KeyChoice& choice,
                                              Direction direction,
                                              size_t /*uses*/) const {
  SM4D_RETURN_IF_ERROR(Check(direction == Direction::kEncrypt
                                 ? Operation::kEncrypt
                                 : Operation::kDecrypt,
                             choice.name));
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
                Lease(*key, key->versions[std::max(choice.version, 1u) - 1])};
}

absl::StatusOr<NamedKeyPtr> KeyAccess::Describe(std::string_view name) const {
  SM4D_RETURN_IF_ERROR(Check(Operation::kDescribe, name));
  SM4D_ASSIGN_OR_RETURN(NamedKeyPtr key, snapshot_->Find(name));
  receipt_->keys.emplace(key->name, 0);
  return key;
}

absl::StatusOr<NamedKeyPtr> KeyAccess::DescribeById(Bytes id) const {
  KeyId fixed = {};
  if (id.size() != fixed.size()) {
    return Error(Code::kInvalidArgument, "a key id has 8 bytes, not {}",
                 id.size());
  }
  std::ranges::copy(id, fixed.begin());
  SM4D_ASSIGN_OR_RETURN(const auto* found,
                        FindById(fixed, Operation::kDescribe));
  receipt_->keys.emplace(found->key->name, 0);
  return found->key;
}

std::vector<NamedKeyPtr> KeyAccess::List(std::string_view after,
                                         size_t count) const {
  std::vector<NamedKeyPtr> page;
  const KeySnapshot::ByName& keys = snapshot_->keys();
  for (auto next = keys.upper_bound(after);
       next != keys.end() && page.size() < count; ++next) {
    if (caller_.May(Operation::kDescribe, next->first)) {
      page.push_back(next->second);
    }
  }
  return page;
}

KeyAccess KeyService::AccessFor(const Call& call) const {
  return {keyring_.snapshot(), call};
}

void KeyService::Create(Call call, std::string name, Purpose purpose,
                        Reply<NamedKeyPtr> reply) {
  Change(
      std::move(call), name, "created",
      [this, name, purpose] { return keyring_.Create(name, purpose); },
      std::move(reply));
}

void KeyService::Import(Call call, std::string name, Purpose purpose,
                        SecretBytes bytes, bool new_version,
                        Reply<NamedKeyPtr> reply) {
  Change(
      std::move(call), name, "imported",
      [this, name, purpose, bytes = std::move(bytes), new_version] {
        return keyring_.Import(name, purpose, bytes, new_version);
      },
      std::move(reply));
}

void KeyService::Rotate(Call call, std::string name, Reply<NamedKeyPtr> reply) {
  Change(
      std::move(call), name, "rotated",
      [this, name] { return keyring_.Rotate(name); }, std::move(reply));
}

void KeyService::Change(
    Call call, const std::string& name, std::string_view verb,
    absl::AnyInvocable<absl::StatusOr<NamedKeyPtr>()> change,
    Reply<NamedKeyPtr> reply) {
  const absl::Status granted = AccessFor(call).Check(Operation::kManage, name);
  if (!granted.ok()) return reply(granted);
  storage_threads_.Post(
      Priority::kInteractive,
      [call = std::move(call), verb, change = std::move(change),
       reply = std::move(reply)]() mutable {
        const absl::Status wanted = call.urgency.StillWanted();
        absl::StatusOr<NamedKeyPtr> key = wanted.ok() ? change() : wanted;
        if (key.ok()) {
          const KeyVersion& version = (*key)->versions.back();
          call.receipt->keys.emplace((*key)->name, version.number);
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
