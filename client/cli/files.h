// The IN and OUT of a command.

#ifndef CLIENT_CLI_FILES_H_
#define CLIENT_CLI_FILES_H_

#include <memory>
#include <optional>
#include <string>

#include "common/base/atomic_file.h"

namespace sm4d::cli {

// The name for standard input or output.
inline constexpr std::string_view kStandardStream = "-";

absl::StatusOr<File> OpenInput(const std::string& path);

bool SameFile(const struct stat& a, const struct stat& b);

// What is left to read, if `input` is a file or a disk.
std::optional<uint64_t> BytesLeftIn(const File& input);

// A file appears whole or not at all. A pipe or a device is written as it goes.
class Output {
 public:
  // `mode` is for a file that does not exist yet.
  static absl::StatusOr<std::unique_ptr<Output>> Open(const std::string& path,
                                                      mode_t mode,
                                                      const File& input);
  ~Output();

  const File& file() const { return direct_ ? *direct_ : atomic_->file(); }

  // Whether committing would replace a file that is not empty.
  bool replaces_data() const { return replaces_data_; }

  bool replaces_input() const { return replaces_input_; }

  // Makes the output durable and gives it its name.
  absl::Status Commit();

 private:
  explicit Output(const File& input) : input_(input) {}

  absl::Status OpenDirect(absl::StatusOr<File> file);
  absl::Status OpenAtomic(const std::string& path, mode_t mode);

  const File& input_;
  struct stat input_at_start_ = {};
  bool replaces_data_ = false;
  bool replaces_input_ = false;
  std::optional<File> direct_;
  std::unique_ptr<AtomicFile> atomic_;
};

}  // namespace sm4d::cli

#endif  // CLIENT_CLI_FILES_H_
