#include "server/auth/audit_log.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "common/limits.h"

namespace sm4d {
namespace {

// The end of a file, from the start of its last whole line or before.
absl::StatusOr<std::string> ReadTail(const File& file, off_t size) {
  std::string tail;
  for (off_t wanted = 4 * kKibibyte; std::ssize(tail) < size; wanted *= 16) {
    tail.resize(std::min(size, wanted));
    if (pread(file.descriptor(), tail.data(), tail.size(),
              size - std::ssize(tail)) != std::ssize(tail)) {
      return FileError("read", file.name());
    }
    if (std::ranges::count(tail, '\n') > 1 || tail.size() >= kMaxMessageBytes) {
      break;
    }
  }
  return tail;
}

}  // namespace

AuditLog::AuditLog(std::filesystem::path path, AuditStore& store, HmacSm3 hmac)
    : path_(std::move(path)),
      store_(store),
      hmac_(std::move(hmac)),
      position_(store.saved()) {}

absl::StatusOr<std::unique_ptr<AuditLog>> AuditLog::Open(
    const std::filesystem::path& path, AuditStore& store) {
  SM4D_ASSIGN_OR_RETURN(HmacSm3 hmac,
                        HmacSm3::Create(store.keys().at(store.saved().key_id)));
  std::error_code ignored;
  std::unique_ptr<AuditLog> log(new AuditLog(
      std::filesystem::absolute(path, ignored), store, std::move(hmac)));
  SM4D_RETURN_IF_ERROR(log->OpenFile());
  SM4D_RETURN_IF_ERROR(SyncFolder(log->path_.parent_path()));
  // If only the store's disk is full, a later Tick tells it.
  const absl::Status saved = log->Tick(/*save=*/true);
  if (!absl::IsResourceExhausted(saved)) SM4D_RETURN_IF_ERROR(saved);
  return log;
}

absl::Status AuditLog::OpenFile() {
  SM4D_ASSIGN_OR_RETURN(File file,
                        File::Open(path_, O_RDWR | O_CREAT | O_APPEND));
  SM4D_ASSIGN_OR_RETURN(const struct stat about, file.Stat());
  if (!S_ISREG(about.st_mode) ||
      (flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0 &&
       errno == EWOULDBLOCK)) {
    return Error(
        Code::kFailedPrecondition,
        "the audit log {} must be a plain file that no other sm4d uses",
        Quoted(path_.native()));
  }
  SM4D_ASSIGN_OR_RETURN(const std::string tail, ReadTail(file, about.st_size));
  // A power cut can leave part of a line, or zeros in its place.
  const size_t whole = tail.rfind('\n') + 1;
  std::string_view last(tail.data(), whole - (whole > 0 ? 1 : 0));
  last.remove_prefix(last.rfind('\n') + 1);
  const std::optional<AuditPosition> after = PositionAfter(last);
  if (!after && !tail.empty() && tail[0] != '\0' &&
      !std::string_view(R"({"entry":)").starts_with(tail.substr(0, 9))) {
    return Error(Code::kFailedPrecondition,
                 "{} does not end in an audit entry; move it away, or name "
                 "another audit.file",
                 Quoted(path_.native()));
  }
  const size_t dropped = tail.size() - whole;
  const off_t size = about.st_size - static_cast<off_t>(dropped);
  if (dropped > 0 && ftruncate(file.descriptor(), size) != 0) {
    return FileError("mend", path_.native());
  }
  if (after && after->entry > position_.entry) {
    position_ = {after->entry, after->mac, position_.key_id};
  }
  std::swap(file_, file);
  const off_t old_size = std::exchange(size_, size);
  absl::Status opened = Write(OpeningFields(position_, dropped));
  if (!opened.ok()) {
    std::swap(file_, file);
    size_ = old_size;
  }
  return opened;
}

absl::Status AuditLog::Write(std::string_view fields) {
  AuditPosition next = position_;
  SM4D_ASSIGN_OR_RETURN(const std::string line, ChainLine(hmac_, next, fields));
  absl::Status written = file_.Write(AsBytes(line));
  if (written.ok()) {
    position_ = std::move(next);
    size_ += std::ssize(line);
  } else if (lseek(file_.descriptor(), 0, SEEK_END) > size_ &&
             ftruncate(file_.descriptor(), size_) != 0) {
    return FileError("mend", path_.native());
  }
  return written;
}

absl::Status AuditLog::Append(std::string_view fields) {
  const std::scoped_lock lock(mutex_);
  absl::Status written = Write(fields);
  written.Update(unsound_);
  return Note(written);
}

absl::Status AuditLog::Note(const absl::Status& written) {
  if (written.ok()) {
    if (failing_.exchange(false)) spdlog::info("the audit log works again");
    return written;
  }
  failure_ = Error(Code::kUnavailable,
                   "the daemon refuses calls while it cannot audit them: {}",
                   MessageOf(written));
  if (!failing_.exchange(true)) spdlog::error("{}", MessageOf(failure_));
  return failure_;
}

absl::Status AuditLog::health() const {
  if (!failing_) return absl::OkStatus();
  const std::scoped_lock lock(mutex_);
  return failure_;
}

uint64_t AuditLog::newest_entry() const {
  const std::scoped_lock lock(mutex_);
  return position_.entry;
}

absl::Status AuditLog::Tick(bool save) {
  const absl::StatusOr<AuditPosition> durable = MakeDurable();
  {
    const std::scoped_lock lock(mutex_);
    const bool was_sound = std::exchange(unsound_, durable.status()).ok();
    if (!durable.ok() || !was_sound) SM4D_RETURN_IF_ERROR(Note(unsound_));
  }
  // The store must never be ahead of the disk, or a power cut would look like
  // an edit.
  if (!save || durable->entry == store_.saved().entry) return absl::OkStatus();
  return store_.Save(*durable);
}

absl::StatusOr<AuditPosition> AuditLog::MakeDurable() {
  SM4D_ASSIGN_OR_RETURN(const struct stat open, file_.Stat());
  struct stat named = {};
  if (stat(path_.c_str(), &named) != 0 || named.st_ino != open.st_ino ||
      named.st_dev != open.st_dev) {
    SM4D_ASSIGN_OR_RETURN(const File old,
                          File::Duplicate(file_.descriptor(), file_.name()));
    {
      const std::scoped_lock lock(mutex_);
      SM4D_RETURN_IF_ERROR(OpenFile());
    }
    SM4D_RETURN_IF_ERROR(old.Sync());
    SM4D_RETURN_IF_ERROR(SyncFolder(path_.parent_path()));
  }
  AuditPosition position;
  {
    const std::scoped_lock lock(mutex_);
    position = position_;
  }
  if (position.entry != synced_entry_) {
    SM4D_RETURN_IF_ERROR(file_.Sync());
    synced_entry_ = position.entry;
  }
  return position;
}

}  // namespace sm4d
