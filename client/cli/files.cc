#include "client/cli/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "client/cli/interrupts.h"
#include "client/cli/protected_files.h"

namespace sm4d::cli {
namespace {

bool HoldsData(const struct stat& info) {
  return S_ISREG(info.st_mode) || S_ISBLK(info.st_mode);
}

// Such a path stands for a file that the caller has open, not one to replace.
bool NamesDescriptor(std::string_view path) {
  return path == "/dev/stderr" || path.starts_with("/dev/fd/") ||
         path.starts_with("/proc/self/fd/");
}

}  // namespace

bool SameFile(const struct stat& a, const struct stat& b) {
  if (S_ISBLK(a.st_mode) && S_ISBLK(b.st_mode)) return a.st_rdev == b.st_rdev;
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

absl::StatusOr<File> OpenInput(const std::string& path) {
  SM4D_ASSIGN_OR_RETURN(File file,
                        path == kStandardStream
                            ? File::Duplicate(STDIN_FILENO, "standard input")
                            : File::Open(path, O_RDONLY));
  SM4D_ASSIGN_OR_RETURN(const struct stat info, file.Stat());
  if (S_ISDIR(info.st_mode)) {
    return Error(
        Code::kInvalidArgument,
        "{} is a folder; give one file, or pipe the folder through tar",
        Quoted(file.name()));
  }
  return file;
}

std::optional<uint64_t> BytesLeftIn(const File& input) {
  const absl::StatusOr<struct stat> info = input.Stat();
  if (!info.ok() || !HoldsData(*info)) return std::nullopt;
  const off_t here = lseek(input.descriptor(), 0, SEEK_CUR);
  const off_t end = lseek(input.descriptor(), 0, SEEK_END);
  lseek(input.descriptor(), here, SEEK_SET);
  if (here < 0 || end < here) return std::nullopt;
  return end - here;
}

absl::StatusOr<std::unique_ptr<Output>> Output::Open(const std::string& path,
                                                     mode_t mode,
                                                     const File& input) {
  if (path != kStandardStream) SM4D_RETURN_IF_ERROR(CheckNotProtected(path));
  std::unique_ptr<Output> output(new Output(input));
  SM4D_ASSIGN_OR_RETURN(output->input_at_start_, input.Stat());
  struct stat existing = {};
  const bool exists = stat(path.c_str(), &existing) == 0;
  if (path == kStandardStream || path == "/dev/stdout") {
    SM4D_RETURN_IF_ERROR(
        output->OpenDirect(File::Duplicate(STDOUT_FILENO, "standard output")));
  } else if (exists && !S_ISREG(existing.st_mode)) {
    SM4D_RETURN_IF_ERROR(output->OpenDirect(File::Open(path, O_WRONLY)));
  } else if (NamesDescriptor(path)) {
    SM4D_RETURN_IF_ERROR(
        output->OpenDirect(File::Open(path, O_WRONLY | O_APPEND)));
  } else {
    output->replaces_data_ = exists && existing.st_size > 0;
    output->replaces_input_ =
        exists && SameFile(existing, output->input_at_start_);
    SM4D_RETURN_IF_ERROR(output->OpenAtomic(path, mode));
  }
  return output;
}

absl::Status Output::OpenDirect(absl::StatusOr<File> file) {
  SM4D_RETURN_IF_ERROR(file.status());
  SM4D_ASSIGN_OR_RETURN(const struct stat info, file->Stat());
  if (HoldsData(info) && SameFile(info, input_at_start_)) {
    return Error(Code::kInvalidArgument,
                 "the output goes straight to the input, {}; only a file named "
                 "with -o can be replaced safely",
                 Quoted(input_.name()));
  }
  direct_ = *std::move(file);
  return absl::OkStatus();
}

absl::Status Output::OpenAtomic(const std::string& path, mode_t mode) {
  if (path.empty() || path.ends_with('/')) {
    return Error(Code::kInvalidArgument, "-o needs the name of a file, not {}",
                 Quoted(path));
  }
  const auto deferred = DeferInterrupts();
  SM4D_ASSIGN_OR_RETURN(atomic_, AtomicFile::Create(path, mode));
  SetInterruptCleanup([this] { atomic_->Discard(); });
  return absl::OkStatus();
}

Output::~Output() {
  const auto deferred = DeferInterrupts();
  SetInterruptCleanup(nullptr);
  atomic_.reset();
}

absl::Status Output::Commit() {
  if (direct_) return absl::OkStatus();
  // Syncing is the slow part, so it is done while an interrupt still counts.
  SM4D_RETURN_IF_ERROR(file().Sync());
  SM4D_ASSIGN_OR_RETURN(const struct stat now, input_.Stat());
  const timespec& then = input_at_start_.st_ctim;
  if (replaces_input_ && (now.st_size != input_at_start_.st_size ||
                          now.st_ctim.tv_sec != then.tv_sec ||
                          now.st_ctim.tv_nsec != then.tv_nsec)) {
    return Error(Code::kAborted,
                 "{} changed while it was read, so it was not replaced; stop "
                 "what writes to it, and try again",
                 Quoted(input_.name()));
  }
  IgnoreInterrupts();
  return atomic_->PublishOverExisting();
}

}  // namespace sm4d::cli
