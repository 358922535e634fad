#include "client/cli/device_list.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <unordered_map>

#include "client/cli/files.h"
#include "common/key_file.h"
#include "common/limits.h"

namespace sm4d::cli {
namespace {

constexpr size_t kMaxFileBytes = 64 * kMebibyte;
constexpr size_t kMaxDevices = 200'000;
// Titles and notes may stand above the headings.
constexpr size_t kRowsSearchedForHeadings = 50;
constexpr std::string_view kSeparators = ",;\t|";

using Row = std::vector<std::string_view>;

// Without what spreadsheets and pasting put around a value.
std::string_view Trimmed(std::string_view cell) {
  for (size_t before = 0; before != cell.size();) {
    before = cell.size();
    for (const std::string_view mark :
         {" ", "\t", "\r", "\n", "\"", "'", "\u00a0", "\u200b", "\u3000",
          "\ufeff"}) {
      if (cell.starts_with(mark)) cell.remove_prefix(mark.size());
      if (cell.ends_with(mark)) cell.remove_suffix(mark.size());
    }
    if (cell.starts_with("=\"")) cell.remove_prefix(2);
  }
  return cell;
}

class CsvRows {
 public:
  CsvRows(std::string_view text, char separator)
      : rest_(text), separator_(separator) {}

  // Where the row that was last given starts.
  size_t line() const { return line_; }
  bool has_open_quote() const { return open_quote_; }

  // Passes over blank rows. Empty at the end.
  Row Next() {
    while (!rest_.empty()) {
      line_ = next_line_;
      Row row;
      char after = separator_;
      while (after == separator_) row.push_back(TakeCell(after));
      if (std::ranges::any_of(row, [](auto cell) { return !cell.empty(); })) {
        return row;
      }
    }
    return {};
  }

 private:
  std::string_view TakeCell(char& after) {
    const size_t first = rest_.find_first_not_of(' ');
    const bool is_quoted = first < rest_.size() && rest_[first] == '"';
    size_t size = 0;
    after = '\n';
    for (; size < rest_.size(); ++size) {
      const char c = rest_[size];
      if (c == '"' && is_quoted) open_quote_ = !open_quote_;
      const bool ends_line =
          c == '\n' || (c == '\r' && !rest_.substr(size).starts_with("\r\n"));
      if (ends_line) ++next_line_;
      if (!open_quote_ && (ends_line || c == separator_)) {
        after = c;
        break;
      }
    }
    const std::string_view cell = rest_.substr(0, size);
    rest_.remove_prefix(std::min(size + 1, rest_.size()));
    return Trimmed(cell);
  }

  std::string_view rest_;
  char separator_;
  size_t line_ = 0;
  size_t next_line_ = 1;
  bool open_quote_ = false;
};

// Its letters and digits, in lower case.
std::string Plain(std::string_view text) {
  std::string plain;
  for (const char c : text) {
    if (absl::ascii_isalnum(c)) plain += absl::ascii_tolower(c);
  }
  return plain;
}

enum Column : uint8_t { kId, kSuite, kKey };
constexpr size_t kAbsent = SIZE_MAX;

std::optional<Column> ColumnHeaded(std::string_view cell) {
  constexpr std::pair<std::string_view, Column> kHeadings[] = {
      {"id", kId},       {"device", kId},  {"deviceid", kId},
      {"suite", kSuite}, {"key", kKey},    {"keyhex", kKey},
      {"hexkey", kKey},  {"sm4key", kKey}, {"devicekey", kKey}};
  const std::string plain = cell.size() < 32 ? Plain(cell) : "";
  for (const auto& [heading, column] : kHeadings) {
    if (plain == heading) return column;
  }
  return std::nullopt;
}

struct Layout {
  std::string_view Cell(const Row& row, Column column) const {
    return places[column] < row.size() ? row[places[column]] : "";
  }

  // At the first row of devices.
  CsvRows rows;
  std::array<size_t, 3> places = {0, 1, 2};
  bool is_ambiguous = false;
};

std::optional<Layout> FindHeadings(std::string_view text, char separator) {
  Layout layout = {CsvRows(text, separator)};
  for (size_t i = 0; i < kRowsSearchedForHeadings; ++i) {
    const Row row = layout.rows.Next();
    // A device, which must not be taken for a title.
    if (!row.empty() && ParseDeviceId(row[0])) return std::nullopt;
    layout.places.fill(kAbsent);
    layout.is_ambiguous = false;
    for (size_t place = 0; place < row.size(); ++place) {
      if (const std::optional<Column> column = ColumnHeaded(row[place])) {
        layout.is_ambiguous |= layout.places[*column] != kAbsent;
        layout.places[*column] = place;
      }
    }
    if (layout.places[kId] != kAbsent) return layout;
  }
  return std::nullopt;
}

absl::StatusOr<Layout> FindLayout(std::string_view text) {
  for (const char separator : kSeparators) {
    const std::optional<Layout> layout = FindHeadings(text, separator);
    if (layout && layout->is_ambiguous) {
      return absl::InvalidArgumentError(
          "has two columns whose headings mean the same; rename one");
    }
    if (layout) return *layout;
  }
  for (const char separator : kSeparators) {
    const Row first = CsvRows(text, separator).Next();
    if (first.empty()) return absl::InvalidArgumentError("lists no devices");
    if (ParseDeviceId(first[0])) return Layout{CsvRows(text, separator)};
  }
  return absl::InvalidArgumentError(
      "has no column headed id; save it as CSV, with the headings id, suite "
      "and key");
}

absl::StatusOr<DeviceToEnrol> DeviceIn(const Row& row, const Layout& layout) {
  std::string_view digits = layout.Cell(row, kId);
  if (digits.ends_with(".0")) digits.remove_suffix(2);
  const std::optional<uint32_t> id = ParseDeviceId(digits);
  if (!id) {
    return absl::InvalidArgumentError(
        "the id is not a number from 0 to 4294967295 in plain digits");
  }
  const std::string_view suite = layout.Cell(row, kSuite);
  DeviceToEnrol device = {.id = *id, .suite = SuiteNamed(suite)};
  if (!suite.empty() && device.suite == v1::SUITE_UNSPECIFIED) {
    return absl::InvalidArgumentError("the suite is neither ccm nor gcm");
  }
  if (const std::string_view hex = layout.Cell(row, kKey); !hex.empty()) {
    absl::StatusOr<SecretBytes> key =
        DecodeKey(AsBytes(hex), KeyEncoding::kHex, 16);
    if (!key.ok()) {
      return absl::InvalidArgumentError(
          "the key is not 32 hex digits; in a spreadsheet, format that column "
          "as text");
    }
    device.key = *std::move(key);
  }
  return device;
}

absl::StatusOr<std::vector<DeviceToEnrol>> DevicesIn(std::string_view text) {
  SM4D_ASSIGN_OR_RETURN(Layout layout, FindLayout(text));
  std::vector<DeviceToEnrol> devices;
  std::unordered_map<uint32_t, size_t> lines;
  for (Row row = layout.rows.Next(); !row.empty(); row = layout.rows.Next()) {
    const auto fault = [&](std::string_view what) {
      return Error(Code::kInvalidArgument, "has a fault on line {}: {}",
                   layout.rows.line(), what);
    };
    if (layout.rows.has_open_quote()) return fault("a quote is never closed");
    // Files that were joined repeat their headings.
    if (ColumnHeaded(layout.Cell(row, kId)) == kId) continue;
    absl::StatusOr<DeviceToEnrol> device = DeviceIn(row, layout);
    if (!device.ok()) return fault(MessageOf(device.status()));
    const auto [first, is_new] = lines.emplace(device->id, layout.rows.line());
    if (!is_new) {
      return fault(fmt::format("device {} is on line {} too", device->id,
                               first->second));
    }
    if (devices.size() == kMaxDevices) {
      return Error(Code::kResourceExhausted,
                   "lists more than {} devices; split it", kMaxDevices);
    }
    devices.push_back(*std::move(device));
  }
  if (devices.empty()) return absl::InvalidArgumentError("lists no devices");
  return devices;
}

absl::StatusOr<SecretBytes> ReadWhole(const File& file) {
  SecretBytes contents;
  size_t size = 0;
  while (size == contents.size()) {
    if (size > kMaxFileBytes) {
      return Error(Code::kResourceExhausted,
                   "{} is larger than 64 MiB; split it", Quoted(file.name()));
    }
    contents.resize(std::min(2 * size + 64 * kKibibyte, kMaxFileBytes + 1));
    SM4D_ASSIGN_OR_RETURN(const size_t more,
                          file.ReadFull(std::span(contents).subspan(size)));
    size += more;
  }
  contents.resize(size);
  return contents;
}

}  // namespace

std::optional<uint32_t> ParseDeviceId(std::string_view text) {
  uint32_t id = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] =
      std::from_chars(text.data(), text.data() + text.size(), id);
  if (error != std::errc() || stop != end) return std::nullopt;
  return id;
}

std::string ComplaintAboutId(const std::string& text) {
  if (ParseDeviceId(text)) return "";
  return Quoted(text) + " is not a decimal number from 0 to 4294967295";
}

v1::Suite SuiteNamed(std::string_view name) {
  const std::string plain = name.size() < 32 ? Plain(name) : "";
  if (plain == "gcm" || plain == "sm4gcm") return v1::SUITE_GCM;
  if (plain == "ccm" || plain == "sm4ccm") return v1::SUITE_CCM;
  return v1::SUITE_UNSPECIFIED;
}

std::string SuiteText(v1::Suite suite) {
  if (suite == v1::SUITE_GCM) return "gcm";
  return suite == v1::SUITE_CCM ? "ccm" : "unknown";
}

absl::StatusOr<std::vector<DeviceToEnrol>> ReadDeviceList(
    const std::string& path) {
  SM4D_ASSIGN_OR_RETURN(const File file, OpenInput(path));
  SM4D_ASSIGN_OR_RETURN(const SecretBytes contents, ReadWhole(file));
  auto devices = DevicesIn(AsText(Utf8Text(contents)));
  if (devices.ok()) return devices;
  return Error(devices.status().code(), "{} {}", Quoted(file.name()),
               MessageOf(devices.status()));
}

}  // namespace sm4d::cli
