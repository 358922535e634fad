// Keeps one part's state in memory the same as the database's, which other
// daemons may change too.

#ifndef SERVER_DB_REVISION_H_
#define SERVER_DB_REVISION_H_

#include <absl/functional/any_invocable.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <utility>

#include "server/db/ledger.h"

namespace sm4d {

class Follower;

// The digest always describes what the part holds in memory, never what was
// merely read. So a row that was altered is not used, and no later change
// authenticates it. Thread-safe; the functions that it is given run one at a
// time.
class Revision {
 public:
  struct Loaded {
    // Called only if the rows match their digest.
    absl::AnyInvocable<void()> show;
    // Whether a backup should have it.
    bool is_news = true;
  };
  // Reads the rows that have changed after `since`, or all if that is negative,
  // and brings the digest in line with what `show` will hold. It may be given a
  // row that it has already.
  using Loader =
      std::function<absl::StatusOr<Loaded>(int64_t since, SetDigest& digest)>;

  Revision(Ledger& ledger, Part part, Loader load)
      : ledger_(ledger), part_(part), load_(std::move(load)) {}

  // Loads the part, or what other daemons have changed in it.
  absl::Status Refresh();

  // After a Refresh. Runs `write` in a transaction, on a part that is up to
  // date, and then `show`, if that commits. `write` is given the number of the
  // change, and may run more than once. On success, a standby that PostgreSQL
  // waits for has this change and all earlier ones, even if `write` did
  // nothing.
  using Writer = std::function<absl::Status(int64_t number, SetDigest& digest)>;
  absl::Status Change(const Writer& write, const std::function<void()>& show);

  // Runs `work` while nothing is loaded or changed.
  absl::Status Exclusively(const std::function<absl::Status()>& work);

  // As the Follower's. Both succeed at once if there is none.
  absl::Status Health() const;
  absl::Status CatchUp() const;
  bool is_followed() const { return follower_ != nullptr; }

 private:
  friend class Follower;

  absl::StatusOr<Ledger::Head> Load();
  // Stores `digest`, unless the head no longer has `replaced`.
  absl::StatusOr<bool> Authenticate(const Mac& replaced, const Mac& digest);
  bool Matches(const Ledger::Head& head) const;
  void Settle(int64_t number, SetDigest::Sum sum, const Mac& digest);

  Ledger& ledger_;
  const Part part_;
  const Loader load_;
  std::mutex mutex_;
  int64_t number_ = -1;
  SetDigest::Sum sum_ = 0;

  // Apart, so that the Follower need not wait for a change.
  mutable std::mutex digest_mutex_;
  // Set only once its rows show.
  Mac digest_ = {};
  std::atomic<uint64_t> loads_ = 0;
  std::atomic<Follower*> follower_ = nullptr;
};

}  // namespace sm4d

#endif  // SERVER_DB_REVISION_H_
