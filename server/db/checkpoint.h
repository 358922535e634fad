// How far a daemon has followed its database, in a file outside that database.

#ifndef SERVER_DB_CHECKPOINT_H_
#define SERVER_DB_CHECKPOINT_H_

#include <filesystem>
#include <optional>
#include <string>

#include "server/db/set_digest.h"

namespace sm4d {

// A place in a database's history of changes.
struct Position {
  bool operator==(const Position&) const = default;

  int64_t sequence = 0;
  // Depends on every change so far.
  Mac stamp = {};
};

struct Checkpoint {
  // Nothing if there is no such file.
  static absl::StatusOr<std::optional<Checkpoint>> Load(
      const std::filesystem::path& file);
  // Durably, and whole or not at all.
  absl::Status Save(const std::filesystem::path& file) const;

  int64_t schema = 0;
  // Tells keyrings apart.
  Mac keyring = {};
  Position position;
};

}  // namespace sm4d

#endif  // SERVER_DB_CHECKPOINT_H_
