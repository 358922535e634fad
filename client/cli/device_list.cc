#include "client/cli/device_list.h"

#include <absl/strings/match.h>

#include <charconv>
#include <unordered_map>

#include "common/base/typing.h"
#include "common/text/key_file.h"
#include "common/text/sheet.h"

namespace sm4d::cli {
namespace {

constexpr size_t kMaxDevices = 200'000;

enum DeviceColumn : uint8_t { kId, kSuite, kKey };
constexpr SheetRole kDeviceRoles[] = {
    {"id", "device device_id", /*identifies_row=*/true},
    {"suite"},
    {"key", "key_hex hex_key sm4_key device_key"}};

// Spreadsheets put an apostrophe before a number that is to stay text.
std::string_view ValueIn(std::string_view cell) {
  cell = Trimmed(cell);
  if (cell.starts_with('\'')) cell.remove_prefix(1);
  if (cell.ends_with('\'')) cell.remove_suffix(1);
  return cell;
}

std::optional<uint32_t> IdIn(std::string_view cell) {
  std::string_view digits = ValueIn(cell);
  if (digits.ends_with(".0")) digits.remove_suffix(2);
  return ParseDeviceId(digits);
}

absl::StatusOr<DeviceToEnrol> DeviceIn(std::span<const CsvCell> row) {
  const auto fault = [row](DeviceColumn column, const char* what) {
    return absl::InvalidArgumentError(what + PunctuationHint(row[column].raw));
  };
  const std::optional<uint32_t> id = IdIn(row[kId].raw);
  if (!id) {
    return fault(kId,
                 "the id is not a number from 0 to 4294967295 in plain digits");
  }
  const std::string_view suite = ValueIn(row[kSuite].raw);
  DeviceToEnrol device = {.id = *id, .suite = SuiteNamed(suite)};
  if (!suite.empty() && device.suite == v1::SUITE_UNSPECIFIED) {
    return fault(kSuite, "the suite is neither ccm nor gcm");
  }
  if (const std::string_view hex = ValueIn(row[kKey].raw); !hex.empty()) {
    absl::StatusOr<SecretBytes> key = DecodeHex(AsBytes(hex));
    if (!key.ok() || key->size() != 16) {
      return fault(kKey,
                   "the key is not 32 hex digits, or looks decimal; in a "
                   "spreadsheet, format that column as text");
    }
    device.key = *std::move(key);
  }
  return device;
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
  for (const char* prefix : {"", "sm4", "sm4-", "sm4_", "sm4 ", "sm4/"}) {
    for (const v1::Suite suite : {v1::SUITE_GCM, v1::SUITE_CCM}) {
      if (absl::EqualsIgnoreCase({name.data(), name.size()},
                                 prefix + SuiteText(suite))) {
        return suite;
      }
    }
  }
  return v1::SUITE_UNSPECIFIED;
}

std::string SuiteText(v1::Suite suite) {
  if (suite == v1::SUITE_GCM) return "gcm";
  return suite == v1::SUITE_CCM ? "ccm" : "unknown";
}

absl::StatusOr<std::vector<DeviceToEnrol>> ReadDeviceList(
    const File& file, const SheetOptions& options) {
  const std::string name = Quoted(file.name());
  TextReader reader(PiecesOf(file), name, options.charset);
  std::vector<DeviceToEnrol> devices;
  std::unordered_map<uint32_t, uint64_t> lines;
  const auto add = [&](std::span<const CsvCell> row, uint64_t line) {
    absl::StatusOr<DeviceToEnrol> device = DeviceIn(row);
    if (!device.ok()) return reader.Fault(line, MessageOf(device.status()));
    const auto [first, is_new] = lines.emplace(device->id, line);
    if (!is_new) {
      return reader.Fault(line, fmt::format("device {} is on line {} too",
                                            device->id, first->second));
    }
    if (devices.size() == kMaxDevices) {
      return Error(Code::kResourceExhausted,
                   "{} lists more than {} devices; split it", name,
                   kMaxDevices);
    }
    devices.push_back(*std::move(device));
    return absl::OkStatus();
  };
  const SheetKind kind = {
      .roles = kDeviceRoles,
      .starts_row =
          [](std::string_view cell) { return IdIn(cell).has_value(); },
      .may_lack_headings = true};
  SM4D_ASSIGN_OR_RETURN(const std::string_view text, PeekRow(reader));
  if (!text.empty()) {
    SM4D_RETURN_IF_ERROR(ReadSheet(reader, kind, options, add));
  }
  if (!devices.empty()) return devices;
  return Error(Code::kInvalidArgument, "{} lists no devices", name);
}

}  // namespace sm4d::cli
