// The one place where a file's bytes become text, which is UTF-8 from there on.
// A byte-order mark decides the character set; else the user does; else it is
// UTF-8. Nothing is guessed. The text may hold keys: it is wiped, and no error
// repeats it.

#ifndef COMMON_TEXT_TEXT_READER_H_
#define COMMON_TEXT_TEXT_READER_H_

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/bytes.h"
#include "common/base/file.h"

namespace sm4d {

// Holds little more than what it is asked to look ahead.
class TextReader {
 public:
  // Gives the next bytes, cut anywhere, which last until it is called again.
  // Empty at the end.
  using Source = std::function<absl::StatusOr<Bytes>()>;

  // Errors call the file `name`. `charset` is the value of --charset, which may
  // be empty, and is absent where there is no such flag.
  TextReader(Source source, std::string name,
             std::optional<std::string> charset = {});
  ~TextReader();

  // The unread text: at least `size` bytes, unless the file ends first. It
  // lasts until the next Peek.
  absl::StatusOr<std::string_view> Peek(size_t size);
  void Skip(size_t size);

  // Where the unread text starts. Lines end in LF, CRLF or CR.
  uint64_t line() const { return line_; }
  // Reads: `name`, line N: `what`.
  absl::Status Fault(uint64_t line, std::string_view what) const;

  // Whether neither a mark nor the user named the character set. After a Peek.
  bool is_utf8_assumed() const { return is_utf8_assumed_; }

 private:
  struct Converter;

  absl::Status Start();
  absl::Status Convert(Bytes bytes);
  std::string_view unread() const { return AsText(text_).substr(taken_); }

  const Source source_;
  const std::string name_;
  const std::optional<std::string> charset_;
  std::unique_ptr<Converter> converter_;
  bool is_utf8_assumed_ = false;
  bool has_ended_ = false;
  SecretBytes text_;
  size_t taken_ = 0;
  uint64_t line_ = 1;
};

// `file` must outlive the result.
TextReader::Source PiecesOf(const File& file);

// These two read a whole file, as TextReader does.
absl::StatusOr<SecretBytes> DecodeText(Bytes bytes);
absl::StatusOr<SecretBytes> ReadTextFile(
    const std::filesystem::path& path, size_t max_bytes,
    std::optional<std::string> charset = {});

// With U+FFFD in place of what is not UTF-8.
std::string WithValidUtf8(std::string_view text);

inline bool IsUtf8(std::string_view text) {
  return WithValidUtf8(text) == text;
}

}  // namespace sm4d

#endif  // COMMON_TEXT_TEXT_READER_H_
