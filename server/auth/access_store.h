// The stored tokens and grants.

#ifndef SERVER_AUTH_ACCESS_STORE_H_
#define SERVER_AUTH_ACCESS_STORE_H_

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "server/auth/caller.h"
#include "server/auth/token.h"
#include "server/db/revision.h"
#include "server/keyring/backup_part.h"

namespace sm4d {

inline constexpr size_t kMaxTokens = 100'000;
inline constexpr size_t kMaxGrants = 100'000;
inline constexpr size_t kMaxGrantsOfCaller = 1000;

struct Grant {
  std::string caller;
  Operation operation;
  std::string pattern;
};

// Tokens and grants at one moment. Requests read one with no lock.
struct AccessSnapshot {
  // With no grants if there is nobody of this name.
  Caller CallerNamed(std::string_view name) const;

  // By id, revoked and lately expired ones included.
  std::map<std::string, TokenRecord, std::less<>> tokens;
  std::map<std::string, std::shared_ptr<const Grants>, std::less<>> grants;
  // For backups: caller, operation, pattern, changed_at and revoked.
  std::vector<
      std::tuple<std::string, std::string, std::string, int64_t, int64_t>>
      grant_rows;
};

// Any thread may take a snapshot; the rest is for the storage thread. A change
// shows in snapshots once it is durable. What is withdrawn stays on record, so
// that restoring an older backup cannot bring it back.
class AccessStore : public BackupPart {
 public:
  static absl::StatusOr<std::unique_ptr<AccessStore>> Open(Database& database);

  std::shared_ptr<const AccessSnapshot> snapshot() const;
  const Revision& revision() const { return revision_; }
  Revision& revision() { return revision_; }

  absl::Status AddToken(const TokenRecord& token);
  absl::StatusOr<TokenRecord> RevokeToken(std::string_view id);
  absl::Status AddGrants(std::span<const Grant> grants);
  absl::Status RemoveGrants(std::span<const Grant> grants);
  absl::Status RemoveCaller(std::string_view caller);

  std::string_view backup_name() const override { return "access"; }
  absl::StatusOr<SecretBytes> Export() override;
  absl::Status Merge(Bytes exported, std::vector<std::string>& notes) override;

 private:
  explicit AccessStore(Database& database);

  // `statements` may trust the snapshot, and may run again.
  absl::Status Change(const std::function<absl::Status()>& statements);
  absl::StatusOr<std::shared_ptr<const AccessSnapshot>> Load();
  void Show(std::shared_ptr<const AccessSnapshot> next);
  absl::Status MergeToken(const TokenRecord& token);
  absl::Status RefuseIfAny(std::string_view sql, size_t limit,
                           std::string_view what);

  Database& database_;
  Revision revision_;
  mutable std::mutex mutex_;
  std::shared_ptr<const AccessSnapshot> snapshot_;
};

}  // namespace sm4d

#endif  // SERVER_AUTH_ACCESS_STORE_H_
