#include "server/db/revision.h"

#include <random>

#include "server/db/follower.h"
#include "server/db/migrations.h"

namespace sm4d {
namespace {

int64_t RandomStamp() {
  std::random_device source;
  return std::uniform_int_distribution<int64_t>(1)(source);
}

}  // namespace

absl::Status Revision::Refresh() {
  const std::scoped_lock lock(mutex_);
  return Load();
}

absl::Status Revision::Change(const Writer& write,
                              const std::function<void()>& show) {
  const std::scoped_lock lock(mutex_);
  // Beforehand too, so that other daemons do not wait for a long load.
  SM4D_RETURN_IF_ERROR(Load());
  int64_t stamp = 0;
  SM4D_RETURN_IF_ERROR(database_.Transact([&]() -> absl::Status {
    SM4D_RETURN_IF_ERROR(Load());
    SM4D_ASSIGN_OR_RETURN(const bool is_news, write(number_ + 1));
    stamp = is_news && database_.is_shared() ? RandomStamp() : 0;
    if (stamp == 0) return absl::OkStatus();
    return database_.Execute("INSERT INTO changes VALUES ($1, $2, $3)",
                             {part_, number_ + 1, stamp});
  }));
  show();
  if (stamp != 0) {
    ++number_;
    stamp_ = stamp;
  }
  return absl::OkStatus();
}

// Even a part that has never changed has a stamp, to tell databases apart by.
absl::Status Revision::Join() {
  static const std::vector<Migration> kMigrations = {{
      R"(CREATE TABLE changes (
           part TEXT NOT NULL,
           revision BIGINT NOT NULL,
           stamp BIGINT NOT NULL,
           PRIMARY KEY (part, revision)))",
  }};
  SM4D_RETURN_IF_ERROR(Migrate(database_, "change_migrations", kMigrations));
  return database_.Execute(
      "INSERT INTO changes VALUES ($1, 0, $2) ON CONFLICT DO NOTHING",
      {part_, RandomStamp()});
}

absl::Status Revision::Load() {
  const bool is_first = number_ < 0;
  int64_t newest = 0;
  int64_t stamp = 0;
  if (database_.is_shared()) {
    if (is_first) SM4D_RETURN_IF_ERROR(Join());
    bool continues = is_first;
    SM4D_RETURN_IF_ERROR(database_.Execute(
        "SELECT revision, stamp FROM changes WHERE part = $1 AND revision IN "
        "($2, (SELECT MAX(revision) FROM changes WHERE part = $1)) "
        "ORDER BY revision",
        {part_, number_}, [&](const SqlRow& row) {
          newest = row.Integer(0);
          stamp = row.Integer(1);
          continues |= newest == number_ && stamp == stamp_;
          return absl::OkStatus();
        }));
    if (!continues) {
      return Error(Code::kDataLoss,
                   "the database has lost changes to the {} that this daemon "
                   "still holds; run `sm4ctl backup create -o FILE` here, "
                   "restart sm4d, and restore that backup",
                   part_);
    }
  }
  if (newest == number_) return absl::OkStatus();
  SM4D_RETURN_IF_ERROR(load_(number_));
  if (!is_first) ++loads_;
  number_ = newest;
  stamp_ = stamp;
  return absl::OkStatus();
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
