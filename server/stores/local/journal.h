// Changing an object's header where it lies, so that a write torn by a power
// cut can be undone. docs/formats.md defines the journal.

#ifndef SERVER_STORES_LOCAL_JOURNAL_H_
#define SERVER_STORES_LOCAL_JOURNAL_H_

#include <span>
#include <vector>

#include "server/stores/local/file.h"

namespace sm4d {

struct HeaderPatch {
  LocalFile* file;
  ObjectHeader before;
  ObjectHeader after;
  // Set by ApplyPatches. OK means durable.
  absl::Status result;
};

// The files are in one folder, and writable.
void ApplyPatches(std::span<HeaderPatch* const> patches);

// Mends what the work that left `journal` behind may have torn.
absl::Status ReplayJournal(const Folder::Pointer& folder, const File& journal);

}  // namespace sm4d

#endif  // SERVER_STORES_LOCAL_JOURNAL_H_
