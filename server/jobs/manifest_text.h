// A manifest's bytes as lines, and its lines as CSV cells.

#ifndef SERVER_JOBS_MANIFEST_TEXT_H_
#define SERVER_JOBS_MANIFEST_TEXT_H_

#include <absl/strings/ascii.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "common/limits.h"
#include "server/jobs/manifest.h"

namespace sm4d {

inline constexpr size_t kMaxManifestRowBytes = kMebibyte;

// Reads: line `line` of the manifest `what`.
absl::Status ManifestFault(uint64_t line, std::string_view what);

inline bool IsBlankText(std::string_view text) {
  return std::ranges::all_of(text, absl::ascii_isspace);
}

// With U+FFFD in place of what is not UTF-8.
std::string WithValidUtf8(std::string_view text);

// Cuts UTF-8 or UTF-16 into lines of UTF-8, at LF, CRLF or CR.
class ManifestLines {
 public:
  explicit ManifestLines(const ManifestBytes& next) : next_(next) {}

  // False at the end.
  absl::StatusOr<bool> Advance();

  // These hold until the next Advance.
  std::string_view text() const { return text_; }
  std::string_view ending() const { return ending_; }
  uint64_t number() const { return number_; }

 private:
  absl::Status Refill();

  const ManifestBytes& next_;
  // Bytes that cannot be decoded until more arrive.
  std::string undecoded_;
  bool has_started_ = false;
  bool has_ended_ = false;
  // The byte-order mark, if the file is UTF-16.
  std::string_view utf16_mark_;
  std::string decoded_;
  size_t taken_ = 0;
  std::string_view text_;
  std::string_view ending_;
  uint64_t number_ = 0;
};

struct CsvDialect {
  // No line holds this, so it stands for a file of one column.
  static constexpr char kNoSeparator = '\n';

  char separator = kNoSeparator;
  // Whether spaces after a separator belong to it.
  bool is_spaced = false;
};

// Gathers one row's cells from its lines.
class CsvRow {
 public:
  explicit CsvRow(CsvDialect dialect) : dialect_(dialect) {}

  // False if text follows a closing quote.
  bool Add(std::string_view line, std::string_view ending);

  // Whether a quoted cell goes on in the next line.
  bool is_open() const { return is_open_; }
  std::vector<std::string>& cells() { return cells_; }

 private:
  // Takes what belongs to the open cell off `line`.
  void TakeQuoted(std::string_view& line);

  CsvDialect dialect_;
  std::vector<std::string> cells_;
  bool is_open_ = false;
};

}  // namespace sm4d

#endif  // SERVER_JOBS_MANIFEST_TEXT_H_
