// Keeps a part's state in memory level with a database that other daemons may
// change too.

#ifndef SERVER_DB_REVISION_H_
#define SERVER_DB_REVISION_H_

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <utility>

#include "server/db/database.h"

namespace sm4d {

class Follower;

// In a shared database, each change to a part adds a numbered row with a random
// stamp to the table `changes`. So a daemon sees both that it is behind, and
// that the database has lost a change which it knows of. Thread-safe; the
// functions that it is given run one at a time.
class Revision {
 public:
  // Takes in all that has changed after revision `since`, which is negative the
  // first time. It may be given the same change twice.
  using Loader = std::function<absl::Status(int64_t since)>;

  Revision(Database& database, std::string part, Loader load)
      : database_(database), part_(std::move(part)), load_(std::move(load)) {}

  // Loads the part, or what other daemons have changed in it.
  absl::Status Refresh();

  // Runs `write` in a transaction, on a part that is up to date, and then
  // `show`, if that commits. `write` is given the revision that it is making,
  // and says whether other daemons must hear of it. It may run more than once.
  using Writer = std::function<absl::StatusOr<bool>(int64_t revision)>;
  absl::Status Change(const Writer& write, const std::function<void()>& show);

  // As the Follower's. Both succeed at once if there is none.
  absl::Status Health() const;
  absl::Status CatchUp() const;
  bool is_followed() const { return follower_ != nullptr; }

 private:
  friend class Follower;

  absl::Status Load();
  absl::Status Join();

  Database& database_;
  const std::string part_;
  const Loader load_;
  std::mutex mutex_;
  int64_t number_ = -1;
  // Set only once that revision shows.
  std::atomic<int64_t> stamp_ = 0;
  std::atomic<uint64_t> loads_ = 0;
  std::atomic<Follower*> follower_ = nullptr;
};

}  // namespace sm4d

#endif  // SERVER_DB_REVISION_H_
