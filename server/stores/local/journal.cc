#include "server/stores/local/journal.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>

#include "common/base/big_endian.h"

namespace sm4d {
namespace {

constexpr std::string_view kJournalMagic = "SM4J\x01";

struct JournalEntry {
  std::array<char, NAME_MAX + 1> leaf;
  std::array<uint8_t, 8> seconds;
  std::array<uint8_t, 4> nanoseconds;
  ObjectHeader before;
  ObjectHeader after;
};

MutableBytes BytesOfHeader(ObjectHeader& header) {
  return {reinterpret_cast<uint8_t*>(&header), sizeof(header)};
}

absl::Status WriteHeader(const File& file, const ObjectHeader& header) {
  if (pwrite(file.descriptor(), &header, sizeof(header), 0) != sizeof(header)) {
    return SystemError("write its header");
  }
  return absl::OkStatus();
}

absl::Status SetModified(const File& file, const timespec& modified) {
  const std::array<timespec, 2> times = {{{.tv_nsec = UTIME_OMIT}, modified}};
  // Only its owner may, and the object is whole either way.
  if (futimens(file.descriptor(), times.data()) == 0 || errno == EPERM) {
    return absl::OkStatus();
  }
  return SystemError("keep its times");
}

absl::Status WriteJournal(const File& journal,
                          std::span<HeaderPatch* const> patches) {
  std::string text(kJournalMagic);
  for (const HeaderPatch* patch : patches) {
    const LocalFile& file = *patch->file;
    text.append(file.leaf()).append(NAME_MAX + 1 - file.leaf().size(), '\0');
    AppendBigEndian<uint64_t>(file.modified.tv_sec, text);
    AppendBigEndian<uint32_t>(file.modified.tv_nsec, text);
    text.append(AsText(patch->before.bytes()))
        .append(AsText(patch->after.bytes()));
  }
  SM4D_RETURN_IF_ERROR(journal.Write(AsBytes(text)));
  return journal.Sync();
}

// Only while the file is idle, so that nobody writes between check and write.
absl::Status Patch(const HeaderPatch& patch, bool& may_be_torn) {
  LocalFile& object = *patch.file;
  const File& file = object.file();
  ObjectHeader now = {};
  SM4D_RETURN_IF_ERROR(object.ReadAt(0, BytesOfHeader(now)));
  if (!std::ranges::equal(now.bytes(), patch.before.bytes()) ||
      !object.IsUnchanged()) {
    return ChangedError();
  }
  absl::Status status = WriteHeader(file, patch.after);
  if (!status.ok()) WriteHeader(file, patch.before).IgnoreError();
  status.Update(SetModified(file, object.modified));
  may_be_torn |= !status.ok();
  return status;
}

// A header with any byte that is neither old nor new belongs to a later writer.
absl::Status Mend(const Folder::Pointer& folder, const JournalEntry& entry) {
  const std::string leaf(entry.leaf.data(),
                         strnlen(entry.leaf.data(), NAME_MAX));
  if (leaf.find('/') != std::string::npos) return absl::OkStatus();
  const auto opened = LocalFile::Open(folder, leaf, Intent::kReplaceHeader,
                                      /*no_other_writers=*/false);
  if (absl::IsNotFound(opened.status()) ||
      absl::IsInvalidArgument(opened.status())) {
    return absl::OkStatus();
  }
  SM4D_RETURN_IF_ERROR(opened.status());
  LocalFile& object = **opened;
  ObjectHeader now = {};
  if (object.size < sizeof(now)) return absl::OkStatus();
  SM4D_RETURN_IF_ERROR(object.ReadAt(0, BytesOfHeader(now)));
  for (size_t i = 0; i < sizeof(now); ++i) {
    const uint8_t byte = now.bytes()[i];
    if (byte != entry.before.bytes()[i] && byte != entry.after.bytes()[i]) {
      return absl::OkStatus();
    }
  }
  if (now.wrapped != entry.before.wrapped &&
      now.wrapped != entry.after.wrapped) {
    SM4D_RETURN_IF_ERROR(WriteHeader(object.file(), entry.before));
  }
  SM4D_RETURN_IF_ERROR(SetModified(
      object.file(),
      {static_cast<time_t>(LoadBigEndian<uint64_t>(entry.seconds.data())),
       LoadBigEndian<uint32_t>(entry.nanoseconds.data())}));
  return object.file().Sync();
}

}  // namespace

void ApplyPatches(std::span<HeaderPatch* const> patches) {
  Folder& folder = *patches[0]->file->folder();
  const std::string name = NewTempName(TempFile::kJournal);
  const absl::StatusOr<File> journal = [&] {
    const Folder::KeptTime kept(folder);
    return folder.MakeTempFile(name);
  }();
  absl::Status ready = journal.status();
  if (ready.ok()) ready = WriteJournal(*journal, patches);
  if (ready.ok()) ready = folder.Sync();

  bool may_be_torn = false;
  for (HeaderPatch* patch : patches) {
    const auto apply = [&] { return Patch(*patch, may_be_torn); };
    patch->result = ready.ok() ? patch->file->WhileIdle(apply) : ready;
    // With all the writes under way, the syncs share the wait.
    sync_file_range(patch->file->file().descriptor(), 0, kObjectHeaderBytes,
                    SYNC_FILE_RANGE_WRITE);
  }
  for (HeaderPatch* patch : patches) {
    if (!patch->result.ok()) continue;
    patch->result = patch->file->file().Sync();
    may_be_torn |= !patch->result.ok();
  }
  if (!journal.ok() || may_be_torn) return;
  const Folder::KeptTime kept(folder);
  if (unlinkat(folder.descriptor(), name.c_str(), 0) != 0) {
    patches[0]->result.Update(SystemError("remove the journal"));
  }
}

absl::Status ReplayJournal(const Folder::Pointer& folder, const File& journal) {
  std::string magic(kJournalMagic.size(), '\0');
  SM4D_RETURN_IF_ERROR(journal.ReadFull(AsMutableBytes(magic)).status());
  // No header is touched until all of the journal is durable.
  if (magic != kJournalMagic) return absl::OkStatus();
  for (;;) {
    JournalEntry entry = {};
    SM4D_ASSIGN_OR_RETURN(
        const size_t size,
        journal.ReadFull({reinterpret_cast<uint8_t*>(&entry), sizeof(entry)}));
    if (size < sizeof(entry)) return absl::OkStatus();
    SM4D_RETURN_IF_ERROR(Mend(folder, entry));
  }
}

}  // namespace sm4d
