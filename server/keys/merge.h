// How a backup's keys join those that a keyring has. docs/keys.md has the
// rules.

#ifndef SERVER_KEYS_MERGE_H_
#define SERVER_KEYS_MERGE_H_

#include <string>
#include <utility>
#include <vector>

#include "server/keys/snapshot.h"

namespace sm4d {

struct MergeReport {
  // Keeps the first thousand.
  void Note(std::string note);

  uint64_t added_keys = 0;
  uint64_t added_versions = 0;
  std::vector<std::string> notes;
};

struct MergePlan {
  // Each key that the backup touches, as it is to be.
  std::vector<NamedKey> keys;
  // A version's counts here, and in the backup.
  std::vector<std::pair<std::shared_ptr<KeyUse>, std::shared_ptr<KeyUse>>> uses;
  MergeReport report;
};

// Changes nothing. No version is destroyed before `earliest_destruction`.
absl::StatusOr<MergePlan> PlanMerge(const KeySnapshot& local,
                                    const std::vector<NamedKey>& saved,
                                    int64_t earliest_destruction);

}  // namespace sm4d

#endif  // SERVER_KEYS_MERGE_H_
