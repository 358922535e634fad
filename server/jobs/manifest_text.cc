#include "server/jobs/manifest_text.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/key_file.h"

namespace sm4d {

absl::Status ManifestFault(uint64_t line, std::string_view what) {
  return Error(Code::kInvalidArgument, "line {} of the manifest {}", line,
               what);
}

std::string WithValidUtf8(std::string_view text) {
  if (std::ranges::all_of(text, absl::ascii_isascii)) return std::string(text);
  using nlohmann::json;
  return json::parse(
      json(text).dump(-1, ' ', false, json::error_handler_t::replace));
}

absl::Status ManifestLines::Refill() {
  constexpr std::string_view kLittleEndian = "\xff\xfe";
  constexpr std::string_view kBigEndian = "\xfe\xff";
  decoded_.erase(0, std::exchange(taken_, 0));
  SM4D_ASSIGN_OR_RETURN(const std::string more, next_());
  has_ended_ = more.empty();
  undecoded_ += more;
  if (!has_started_) {
    if (undecoded_.size() < 2 && !has_ended_) return absl::OkStatus();
    has_started_ = true;
    for (const std::string_view mark : {kLittleEndian, kBigEndian}) {
      if (undecoded_.starts_with(mark)) utf16_mark_ = mark;
    }
  }
  if (utf16_mark_.empty()) {
    decoded_ += std::exchange(undecoded_, {});
    return absl::OkStatus();
  }
  if (has_ended_ && !undecoded_.empty()) {
    return ManifestFault(number_ + 1, "ends in the middle of a character");
  }
  size_t whole = undecoded_.size() / 2 * 2;
  // The first half of a surrogate pair waits for the second.
  const size_t back = utf16_mark_ == kLittleEndian ? 1 : 2;
  if (whole > 0 && (undecoded_[whole - back] & 0xfc) == 0xd8) whole -= 2;
  decoded_ += AsText(
      Utf8Text(AsBytes(std::string(utf16_mark_).append(undecoded_, 0, whole))));
  undecoded_.erase(0, whole);
  return absl::OkStatus();
}

absl::StatusOr<bool> ManifestLines::Advance() {
  std::string_view rest;
  size_t size = 0;
  while (true) {
    rest = std::string_view(decoded_).substr(taken_);
    while (size < rest.size() && rest[size] != '\n' && rest[size] != '\r') {
      if (rest[size++] == '\0') {
        return ManifestFault(number_ + 1,
                             "is not text; save the file as CSV in UTF-8");
      }
    }
    if (size > kMaxManifestRowBytes) {
      return ManifestFault(number_ + 1, "is longer than 1 MiB");
    }
    // The byte after a CR tells whether it is half of a CRLF.
    if (size + 1 < rest.size() || has_ended_) break;
    SM4D_RETURN_IF_ERROR(Refill());
  }
  text_ = rest.substr(0, size);
  ending_ = rest.substr(size, rest.substr(size).starts_with("\r\n") ? 2 : 1);
  taken_ += text_.size() + ending_.size();
  ++number_;
  return !rest.empty();
}

void CsvRow::TakeQuoted(std::string_view& line) {
  while (is_open_ && !line.empty()) {
    const size_t quote = std::min(line.find('"'), line.size());
    cells_.back() += line.substr(0, quote);
    line.remove_prefix(quote);
    if (line.starts_with("\"\"")) {
      cells_.back() += '"';
      line.remove_prefix(2);
    } else if (!line.empty()) {
      is_open_ = false;
      line.remove_prefix(1);
    }
  }
}

bool CsvRow::Add(std::string_view line, std::string_view ending) {
  const auto skip_spaces = [&line] {
    while (line.starts_with(' ')) line.remove_prefix(1);
  };
  while (true) {
    if (!is_open_) {
      if (dialect_.is_spaced && !cells_.empty()) skip_spaces();
      cells_.emplace_back();
      is_open_ = line.starts_with('"');
      const size_t size =
          is_open_ ? 1 : std::min(line.find(dialect_.separator), line.size());
      if (!is_open_) cells_.back() = line.substr(0, size);
      line.remove_prefix(size);
    }
    TakeQuoted(line);
    if (is_open_) cells_.back() += ending;
    skip_spaces();
    if (line.empty()) return true;
    if (line[0] != dialect_.separator) return false;
    line.remove_prefix(1);
  }
}

}  // namespace sm4d
