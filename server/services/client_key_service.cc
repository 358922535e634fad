#include "server/services/client_key_service.h"

#include <utility>

#include "common/format/disk.h"
#include "common/format/object.h"
#include "common/format/primitives.h"
#include "common/format/record.h"

namespace sm4d {
namespace {

// A larger call would hold up a thread that serves the network.
constexpr size_t kInlineKeys = 16;

absl::StatusOr<KeyId> KeyIdOfSubject(ClientKeyKind kind, Bytes subject) {
  if (kind == ClientKeyKind::kObject) {
    SM4D_ASSIGN_OR_RETURN(const auto header,
                          ObjectHeader::ParseExactly(subject));
    return header.key_id();
  }
  if (kind == ClientKeyKind::kDisk) {
    SM4D_ASSIGN_OR_RETURN(const auto header, DiskHeader::Parse(subject));
    return header.key_id();
  }
  if (subject.size() == sizeof(RecordHead) && subject[0] == kLeasedRecordType) {
    return KeyIdAt(subject);
  }
  return Error(Code::kInvalidArgument,
               "this is not the first {} bytes of a leased record; other "
               "records open only in the daemon, with DecryptRecord",
               sizeof(RecordHead));
}

// With `optional`, it is null where the caller lacks client-cipher.
absl::StatusOr<KeyLease> LeaseFor(const KeyAccess& access, const Caller& caller,
                                  ClientKeyKind kind, const ClientKeyItem& item,
                                  bool optional) {
  constexpr Operation kGrant = Operation::kClientCipher;
  SM4D_RETURN_IF_ERROR(CheckContext(item.context));
  if (OperationFor(kind) == Operation::kEncrypt) {
    const std::string_view name = AsText(item.subject);
    if (optional && !caller.May(kGrant, name)) return KeyLease();
    if (kind == ClientKeyKind::kNewRecords &&
        access.PurposeOf({name}, Direction::kEncrypt)
                .value_or(Purpose::kAead) == Purpose::kSiv) {
      if (optional) return KeyLease();
      return Error(Code::kFailedPrecondition,
                   "key {} has purpose siv, whose records only the daemon "
                   "makes; let the cipher's place be auto or daemon",
                   Quoted(name));
    }
    return access.LeaseToEncrypt(name);
  }
  SM4D_ASSIGN_OR_RETURN(const KeyId id, KeyIdOfSubject(kind, item.subject));
  if (optional && !caller.MayOnEveryKey(kGrant)) {
    const auto key = access.Identify(id, Operation::kDecrypt);
    if (!key || !caller.May(kGrant, key->first)) return KeyLease();
  }
  return access.LeaseToDecrypt(id);
}

ClientKey ObjectKeyOf(const ChunkKey& chunks, Bytes header = {}) {
  return {std::string(AsText(header)),
          {chunks.key.bytes().begin(), chunks.key.bytes().end()},
          {chunks.base_nonce.begin(), chunks.base_nonce.end()}};
}

// A header has been parsed once already, to find `key`.
absl::StatusOr<ClientKey> Derive(const sm4::Backend& backend,
                                 ClientKeyKind kind, const ClientKeyItem& item,
                                 const KeyLease& key) {
  const KeyWrapper wrapper(backend, key);
  if (kind == ClientKeyKind::kNewObject) {
    SM4D_ASSIGN_OR_RETURN(const auto made, SealHeader(wrapper, item.context));
    return ObjectKeyOf(made.key, made.header.bytes());
  }
  if (kind == ClientKeyKind::kObject) {
    const ObjectHeader header = *ObjectHeader::Parse(item.subject);
    SM4D_ASSIGN_OR_RETURN(const auto chunks,
                          OpenHeader(wrapper, header, item.context));
    return ObjectKeyOf(chunks);
  }
  ClientKey result;
  if (kind == ClientKeyKind::kDisk) {
    SM4D_ASSIGN_OR_RETURN(
        result.key, UnwrapDiskKey(wrapper, *DiskHeader::Parse(item.subject)));
    return result;
  }
  result.header = AsText(item.subject);
  if (kind == ClientKeyKind::kNewRecords) {
    result.header.assign(1, kLeasedRecordType).append(AsText(key->id));
    result.header.resize(sizeof(RecordHead));
    SM4D_RETURN_IF_ERROR(
        FillRandom(AsMutableBytes(result.header).subspan(kRecordSaltOffset)));
  }
  SM4D_ASSIGN_OR_RETURN(
      result.key, LeasedSubkey(backend, key->key, AsBytes(result.header)));
  return result;
}

}  // namespace

// The administrator has every grant unasked. Its records stay in the daemon, so
// that disabling a key holds at once for programs that know nothing of leases.
bool ClientKeyService::PrefersDaemon(const Caller& caller,
                                     ClientKeyKind kind) const {
  const bool is_for_records =
      kind == ClientKeyKind::kNewRecords || kind == ClientKeyKind::kRecords;
  return prefers_gpu_ || !caller.May(Operation::kClientCipher) ||
         (is_for_records && caller.name == kAdministrator);
}

void ClientKeyService::HandOut(const Call& call, ClientKeyKind kind,
                               std::vector<ClientKeyItem> items, bool automatic,
                               Reply<ClientKeys> reply) {
  const size_t count = items.size();
  size_t bytes = 0;
  for (const ClientKeyItem& item : items) {
    bytes += item.subject.size() + item.context.size();
  }
  if (count > kMaxClientKeys || bytes > kMaxBatchBytes) {
    return reply(Error(Code::kResourceExhausted,
                       "the batch has {} items and {} bytes, and the limits "
                       "are {} and {}; split it",
                       count, bytes, kMaxClientKeys, kMaxBatchBytes));
  }
  if (automatic && PrefersDaemon(call.caller, kind)) {
    return reply(ClientKeys(count, ClientKey()));
  }
  const KeyAccess access = keys_.AccessFor(call).ToHandOut();
  std::vector<absl::StatusOr<KeyLease>> leases;
  leases.reserve(count);
  for (const ClientKeyItem& item : items) {
    leases.push_back(LeaseFor(access, call.caller, kind, item, automatic));
  }
  Task derive = [this, kind, items = std::move(items),
                 leases = std::move(leases),
                 reply = std::move(reply)]() mutable {
    ClientKeys results(items.size(), ClientKey());
    for (size_t i = 0; i < items.size(); ++i) {
      if (!leases[i].ok()) {
        results[i] = leases[i].status();
      } else if (*leases[i] != nullptr) {
        results[i] = Derive(backend_, kind, items[i], *leases[i]);
      }
    }
    reply(std::move(results));
  };
  if (count <= kInlineKeys && bytes <= kMaxContextBytes) return derive();
  threads_.Post(Priority::kBulk, std::move(derive));
}

}  // namespace sm4d
