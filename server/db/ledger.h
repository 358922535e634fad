// Authenticates what the key database holds, and its history. docs/formats.md
// has the format, and docs/security.md what it protects against.

#ifndef SERVER_DB_LEDGER_H_
#define SERVER_DB_LEDGER_H_

#include <array>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "common/format/locked_memory.h"
#include "server/db/checkpoint.h"

namespace sm4d {

// Each is a set of rows, with a digest of its own. The order is stored.
enum class Part : uint8_t { kRootKey, kKeys, kAccess, kDevices };
inline constexpr size_t kParts = 4;

struct LedgerOptions {
  // The daemon's Checkpoint.
  std::filesystem::path checkpoint;
  // The code that a refusal gave, to take the database as it is.
  std::string accept;
};

// One row, the head, holds a sequence number and the parts' digests, under a
// MAC. Each change rewrites it, and adds a row to `changes`, from which a
// daemon that knew an earlier head sees whether this one follows from it.
// Thread-safe.
class Ledger {
 public:
  struct Head {
    const Mac& of(Part part) const {
      return digests[static_cast<size_t>(part)];
    }

    Position position;
    // All zeros for a part that is yet to be authenticated.
    std::array<Mac, kParts> digests = {};
  };

  // Brings the keyring's schema up to date, unless it has been put back.
  static absl::Status MigrateSchema(Database& database,
                                    const LedgerOptions& options);

  struct Origin {
    // For a new database: stores the master key, and adds it to the digest.
    std::function<absl::Status(SetDigest&)> create;
    // Whether the master key was stored by an sm4d that had no Ledger. Only
    // then may the head be missing.
    bool predates_ledger = false;
  };
  // Refuses a head that is missing, forged, or does not follow the checkpoint.
  static absl::StatusOr<std::unique_ptr<Ledger>> Open(
      Database& database, Bytes master_key, const LedgerOptions& options,
      const Origin& origin);

  Database& database() const { return database_; }
  absl::StatusOr<SetDigest> Digest(SetDigest::Sum sum) const;

  // For a row that stands alone.
  absl::StatusOr<Mac> Sign(Fields fields) const;
  // Whether this start made the head, so that no row can have a MAC yet.
  bool is_new() const { return is_new_; }

  // kDataLoss unless it is authentic, and follows from every head so far.
  absl::StatusOr<Head> ReadHead(Database& connection);
  // Within a transaction, stores the head that follows `head`. Give the result
  // to Advance once that has committed.
  absl::StatusOr<Position> Append(Head head, Part part,
                                  const Mac& digest) const;
  void Advance(const Position& position);

  // For a part whose rows differ from its digest as the daemon starts. It is OK
  // only if the operator has accepted that.
  absl::Status AllowAltered(Part part) const;
  // The same, once it has started.
  static absl::Status AlteredWhileRunning(Part part);

  // Brings the checkpoint up to date. One that lags refuses nothing that it
  // should not, so a failure stops no change; the next call tries again.
  void SaveCheckpoint();
  absl::Status checkpoint_status() const;

 private:
  Ledger(Database& database, LedgerOptions options, Bytes key);

  absl::StatusOr<Mac> Sign(const Head& head) const;
  // Nothing if it is missing or forged.
  absl::StatusOr<std::optional<Head>> Fetch(Database& connection) const;
  absl::Status Store(const Head& head) const;
  absl::StatusOr<Position> Extend(Head head, Part part, int64_t sequence) const;
  absl::StatusOr<bool> Follows(Database& connection, Position from,
                               const Position& to) const;
  // Each gives the position to go on from.
  absl::StatusOr<Position> Create(const Origin& origin) const;
  absl::StatusOr<Position> Resume(const Head& head,
                                  const std::optional<Checkpoint>& seen) const;
  absl::StatusOr<Position> Adopt(const Origin& origin,
                                 const std::optional<Checkpoint>& seen) const;
  Position position() const;

  Database& database_;
  const LedgerOptions options_;
  const LockedBytes key_;
  Mac keyring_ = {};
  bool is_new_ = false;
  bool accepts_altered_ = false;

  mutable std::mutex mutex_;
  Position position_;
  absl::Status checkpoint_status_;

  std::mutex saving_mutex_;
  Position saved_;
};

}  // namespace sm4d

#endif  // SERVER_DB_LEDGER_H_
