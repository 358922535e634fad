// Tokens and grants at one moment, and making the next moment's.

#ifndef SERVER_GATE_ACCESS_SNAPSHOT_H_
#define SERVER_GATE_ACCESS_SNAPSHOT_H_

#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <variant>

#include "common/base/persistent_map.h"
#include "server/db/set_digest.h"
#include "server/gate/caller.h"
#include "server/gate/token.h"

namespace sm4d {

// The caller, the operation's name, and the pattern.
using GrantName = std::tuple<std::string, std::string, std::string>;

struct GrantState {
  // In Unix microseconds.
  int64_t changed_at = 0;
  bool revoked = false;
};

// Requests read one with no lock. Copying one takes constant time.
struct AccessSnapshot {
  // Tokens' ids, in the order of something else.
  template <typename By>
  using TokenIndex = PersistentMap<std::pair<By, std::string>, std::monostate>;

  // With no grants if there is nobody of this name.
  Caller CallerNamed(std::string_view name) const;

  // By id, revoked and expired ones included.
  PersistentMap<std::string, TokenRecord> tokens;
  // Of the callers that have any.
  PersistentMap<std::string, std::shared_ptr<const Grants>> grants;

  TokenIndex<std::string> tokens_by_caller;
  TokenIndex<int64_t> tokens_by_expiry;
  // Those that are not revoked, nor known to have expired.
  TokenIndex<int64_t> live_tokens;
  // Revoked ones included.
  PersistentMap<GrantName, GrantState> grant_records;
  size_t live_grants = 0;
};

// Keeps a snapshot's indexes and its digest in step with its rows.
class AccessDraft {
 public:
  // NOLINTNEXTLINE(modernize-pass-by-value): a copy costs as little as a move.
  AccessDraft(const AccessSnapshot& before, SetDigest& digest)
      : next_(before), digest_(digest) {}

  // Its `grants` are out of date until Finish.
  const AccessSnapshot& next() const { return next_; }

  void Put(const TokenRecord& token);
  void DropToken(std::string_view id);
  // Stops counting the tokens as live that have expired by `now`.
  void NoteExpiry(int64_t now);
  void Put(const GrantName& name, GrantState state);

  std::shared_ptr<const AccessSnapshot> Finish();

 private:
  AccessSnapshot next_;
  SetDigest& digest_;
  // Of the callers whose grants have changed.
  std::map<std::string, Grants> grants_;
};

}  // namespace sm4d

#endif  // SERVER_GATE_ACCESS_SNAPSHOT_H_
