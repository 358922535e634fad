#include "server/db/follower.h"

#include <pthread.h>
#include <spdlog/spdlog.h>

#include <utility>

namespace sm4d {
namespace {

constexpr std::chrono::milliseconds kLookPeriod(250);
constexpr std::chrono::seconds kLongestCatchUp(5);
constexpr std::chrono::milliseconds kSlowLook(500);
constexpr size_t kFewWaiting = 4;
constexpr std::string_view kNoAnswer = "PostgreSQL is slow to answer";

std::chrono::steady_clock::time_point SteadyNow() {
  return std::chrono::steady_clock::now();
}

}  // namespace

Follower::Follower(std::unique_ptr<Database> database, Ledger& ledger,
                   std::vector<Revision*> parts,
                   std::chrono::seconds max_staleness)
    : database_(std::move(database)),
      ledger_(ledger),
      parts_(std::move(parts)),
      max_staleness_(max_staleness),
      level_at_(SteadyNow()),
      thread_(&Follower::Run, this) {
  pthread_setname_np(thread_.native_handle(), "sm4d-follower");
  for (Revision* part : parts_) part->follower_ = this;
}

Follower::~Follower() {
  for (Revision* part : parts_) part->follower_ = nullptr;
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

absl::Status Follower::Health() const {
  if (SteadyNow() - level_at_.load() <= max_staleness_) return absl::OkStatus();
  const absl::Status why = failure();
  return Error(Code::kUnavailable,
               "the daemon refuses calls while it cannot check its keys and "
               "tokens against the database: {}",
               why.ok() ? kNoAnswer : MessageOf(why));
}

absl::Status Follower::CatchUp() {
  std::unique_lock lock(mutex_);
  // A look that is under way may have begun before the change.
  const uint64_t look = begun_ + 1;
  const Time deadline =
      (begun_ > ended_ ? begun_at_ : SteadyNow()) + kLongestCatchUp;
  // The callers are gRPC's threads, which a slow database must not use up.
  const bool is_crowded = waiting_ >= kFewWaiting && begun_ > ended_ &&
                          SteadyNow() - begun_at_ > kSlowLook;
  if (failure_.ok() && !is_crowded) {
    ++waiting_;
    wanted_ = look;
    wake_.notify_one();
    looked_.wait_until(lock, deadline,
                       [&] { return ended_ >= look || !failure_.ok(); });
    --waiting_;
    if (ended_ >= look && failure_.ok()) return absl::OkStatus();
  }
  return Error(Code::kUnavailable,
               "the daemon cannot see what other daemons have just added, so "
               "try again: {}",
               failure_.ok() ? kNoAnswer : MessageOf(failure_));
}

absl::Status Follower::failure() const {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

bool Follower::TakeNews() {
  uint64_t loads = 0;
  for (const Revision* part : parts_) loads += part->loads_;
  return loads_taken_.exchange(loads) != loads;
}

void Follower::Run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    ++begun_;
    const Time start = begun_at_ = SteadyNow();
    lock.unlock();
    const absl::Status status = Look();
    lock.lock();
    if (status.ok()) level_at_ = start;
    // Then what it holds is known to differ from the database.
    if (absl::IsDataLoss(status)) level_at_ = start - max_staleness_;
    if (status.code() != failure_.code()) {
      status.ok() ? spdlog::info("the database is in reach again")
                  : spdlog::error("{}", MessageOf(status));
    }
    failure_ = status;
    ++ended_;
    looked_.notify_all();
    wake_.wait_for(lock, kLookPeriod,
                   [&] { return stopping_ || wanted_ > begun_; });
  }
}

absl::Status Follower::Look() {
  SM4D_ASSIGN_OR_RETURN(const Ledger::Head head, ledger_.ReadHead(*database_));
  for (Revision* part : parts_) {
    if (!part->Matches(head)) SM4D_RETURN_IF_ERROR(part->Refresh());
  }
  return absl::OkStatus();
}

}  // namespace sm4d
