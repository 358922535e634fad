// Watches a shared database for what other daemons change.

#ifndef SERVER_DB_FOLLOWER_H_
#define SERVER_DB_FOLLOWER_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "server/db/revision.h"

namespace sm4d {

// Thread-safe. It has a thread and a connection of its own, so that slow work
// elsewhere does not make the daemon look cut off.
class Follower {
 public:
  // `parts` have just been loaded, and must outlast this.
  Follower(std::unique_ptr<Database> database, Ledger& ledger,
           std::vector<Revision*> parts, std::chrono::seconds max_staleness);
  ~Follower();

  // kUnavailable once the parts may be more than `max_staleness` behind.
  absl::Status Health() const;
  // Blocks until every change made before the call shows. That is about one
  // round trip; it fails at once if the database is known to be out of reach.
  absl::Status CatchUp();

  // Why the latest look failed, if it did.
  absl::Status failure() const;
  // Whether another daemon's change has been loaded since the last call.
  bool TakeNews();

 private:
  using Time = std::chrono::steady_clock::time_point;

  void Run();
  absl::Status Look();

  const std::unique_ptr<Database> database_;
  Ledger& ledger_;
  const std::vector<Revision*> parts_;
  const std::chrono::seconds max_staleness_;
  // When the latest look that succeeded began.
  std::atomic<Time> level_at_;
  std::atomic<uint64_t> loads_taken_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable looked_;
  // Counts of looks.
  uint64_t wanted_ = 0;
  uint64_t begun_ = 0;
  uint64_t ended_ = 0;
  Time begun_at_;
  size_t waiting_ = 0;
  absl::Status failure_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace sm4d

#endif  // SERVER_DB_FOLLOWER_H_
