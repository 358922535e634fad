#include "server/db/revision.h"

#include "server/db/follower.h"

namespace sm4d {

absl::Status Revision::Refresh() {
  absl::Status status = Exclusively([&] { return Load().status(); });
  ledger_.SaveCheckpoint();
  return status;
}

absl::Status Revision::Change(const Writer& write,
                              const std::function<void()>& show) {
  Database& database = ledger_.database();
  std::unique_lock lock(mutex_);
  // Beforehand too, so that other daemons do not wait for a long load.
  if (database.is_shared()) SM4D_RETURN_IF_ERROR(Load().status());
  Position position;
  SetDigest::Sum sum = 0;
  Mac mac = {};
  SM4D_RETURN_IF_ERROR(database.Transact([&]() -> absl::Status {
    SM4D_ASSIGN_OR_RETURN(const Ledger::Head head, Load());
    SM4D_ASSIGN_OR_RETURN(SetDigest digest, ledger_.Digest(sum_));
    position = head.position;
    SM4D_RETURN_IF_ERROR(write(position.sequence + 1, digest));
    SM4D_ASSIGN_OR_RETURN(mac, digest.Finish());
    sum = digest.sum();
    // PostgreSQL waits for its standby only if something was written.
    if (sum == sum_ && !database.is_shared()) return absl::OkStatus();
    SM4D_ASSIGN_OR_RETURN(position, ledger_.Append(head, part_, mac));
    return absl::OkStatus();
  }));
  show();
  Settle(position.sequence, sum, mac);
  ledger_.Advance(position);
  lock.unlock();
  ledger_.SaveCheckpoint();
  return absl::OkStatus();
}

absl::Status Revision::Exclusively(const std::function<absl::Status()>& work) {
  const std::scoped_lock lock(mutex_);
  return work();
}

absl::StatusOr<Ledger::Head> Revision::Load() {
  Database& database = ledger_.database();
  const bool is_first = number_ < 0;
  Ledger::Head head;
  Loaded loaded;
  SetDigest::Sum sum = 0;
  Mac mac = {};
  SM4D_RETURN_IF_ERROR(database.Read([&]() -> absl::Status {
    loaded = {};
    SM4D_ASSIGN_OR_RETURN(head, ledger_.ReadHead(database));
    if (!is_first && Matches(head)) return absl::OkStatus();
    SM4D_ASSIGN_OR_RETURN(SetDigest digest, ledger_.Digest(sum_));
    // Only a shared database says when each row changed.
    SM4D_ASSIGN_OR_RETURN(loaded,
                          load_(database.is_shared() ? number_ : -1, digest));
    SM4D_ASSIGN_OR_RETURN(mac, digest.Finish());
    sum = digest.sum();
    return absl::OkStatus();
  }));
  if (loaded.show == nullptr) return head;

  if (const Mac& stored = head.of(part_); mac != stored) {
    if (!is_first) return Ledger::AlteredWhileRunning(part_);
    if (stored != Mac()) SM4D_RETURN_IF_ERROR(ledger_.AllowAltered(part_));
    SM4D_ASSIGN_OR_RETURN(const bool was_first, Authenticate(stored, mac));
    if (!was_first) return Load();
  }
  loaded.show();
  Settle(head.position.sequence, sum, mac);
  if (!is_first && loaded.is_news) ++loads_;
  return head;
}

absl::StatusOr<bool> Revision::Authenticate(const Mac& replaced,
                                            const Mac& digest) {
  Database& database = ledger_.database();
  std::optional<Position> position;
  SM4D_RETURN_IF_ERROR(database.Transact([&]() -> absl::Status {
    position.reset();
    SM4D_ASSIGN_OR_RETURN(const Ledger::Head head, ledger_.ReadHead(database));
    if (head.of(part_) != replaced) return absl::OkStatus();
    SM4D_ASSIGN_OR_RETURN(position, ledger_.Append(head, part_, digest));
    return absl::OkStatus();
  }));
  if (position) ledger_.Advance(*position);
  return position.has_value();
}

bool Revision::Matches(const Ledger::Head& head) const {
  const std::scoped_lock lock(digest_mutex_);
  return head.of(part_) == digest_;
}

void Revision::Settle(int64_t number, SetDigest::Sum sum, const Mac& digest) {
  number_ = number;
  sum_ = sum;
  const std::scoped_lock lock(digest_mutex_);
  digest_ = digest;
}

absl::Status Revision::Health() const {
  const Follower* follower = follower_;
  return follower == nullptr ? absl::OkStatus() : follower->Health();
}

absl::Status Revision::CatchUp() const {
  Follower* follower = follower_;
  return follower == nullptr ? absl::OkStatus() : follower->CatchUp();
}

}  // namespace sm4d
