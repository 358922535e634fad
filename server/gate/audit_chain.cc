#include "server/gate/audit_chain.h"

#include <algorithm>
#include <charconv>
#include <ctime>
#include <nlohmann/json.hpp>
#include <utility>

#include "common/format/primitives.h"

namespace sm4d {
namespace {

constexpr std::string_view kStart = R"({"entry":)";
constexpr std::string_view kBeforeMac = R"(,"mac":")";
constexpr std::string_view kEnd = R"("})";
constexpr std::string_view kOpened = R"(,"event":"opened")";
constexpr size_t kMacDigits = 2 * HmacSm3::kBytes;
constexpr size_t kTailBytes = kBeforeMac.size() + kMacDigits + kEnd.size();

absl::StatusOr<std::string> MacOf(HmacSm3& hmac, std::string_view previous,
                                  std::string_view body) {
  std::array<uint8_t, HmacSm3::kBytes> mac = {};
  const Bytes parts[] = {AsBytes(previous), AsBytes(body)};
  SM4D_RETURN_IF_ERROR(hmac.Compute(parts, mac));
  return Hex(mac);
}

// The text of a field that needs no escapes. Empty if there is none.
std::string_view FieldOf(std::string_view line, std::string_view name) {
  const std::string opening = fmt::format(R"(,"{}":")", name);
  const size_t at = line.find(opening);
  if (at == std::string_view::npos) return {};
  line.remove_prefix(at + opening.size());
  return line.substr(0, line.find('"'));
}

// As "2026-12-25T14:03:11". Thousands of lines may share one.
std::string_view SecondText(std::time_t second) {
  thread_local std::time_t known = -1;
  thread_local std::array<char, 32> text = {};
  if (std::tm utc = {}; std::exchange(known, second) != second) {
    std::strftime(text.data(), text.size(), "%FT%T", gmtime_r(&second, &utc));
  }
  return text.data();
}

absl::Status Edited(std::string_view how) {
  return {Code::kDataLoss, std::string(how)};
}

class Verifier {
 public:
  Verifier(const AuditKeys& keys, AuditPosition& position)
      : keys_(keys), position_(position) {}

  absl::Status Check(std::string_view line) {
    const std::optional<AuditPosition> claim = PositionAfter(line);
    if (!claim) return Edited("it is not a whole audit entry");
    const bool opens = line.find(kOpened) != std::string_view::npos;
    if (position_.entry == 0) {
      if (!opens) return Edited("the file's first lines were removed");
      position_ = {claim->entry - 1, std::string(FieldOf(line, "previous"))};
    }
    // A daemon that was restored goes on with the file under a key of its own.
    if (opens) {
      position_.key_id = FieldOf(line, "key");
      hmac_.reset();
    }
    if (claim->entry != position_.entry + 1) {
      return Edited(fmt::format(
          "entry {} follows entry {}, so lines were removed, added or moved, "
          "or the files are not in order",
          claim->entry, position_.entry));
    }
    if (!hmac_) SM4D_RETURN_IF_ERROR(TakeKey());
    line.remove_suffix(kTailBytes);
    SM4D_ASSIGN_OR_RETURN(std::string mac, MacOf(*hmac_, position_.mac, line));
    if (!EqualInConstantTime(AsBytes(mac), AsBytes(claim->mac))) {
      return Edited(fmt::format("entry {} was changed", claim->entry));
    }
    position_.entry = claim->entry;
    position_.mac = std::move(mac);
    return absl::OkStatus();
  }

 private:
  absl::Status TakeKey() {
    const auto key = keys_.find(position_.key_id);
    if (key == keys_.end()) {
      return Edited(
          "it names an audit key that this daemon lacks; it was changed, or "
          "is from another daemon, whose backup must be restored first");
    }
    SM4D_ASSIGN_OR_RETURN(hmac_, HmacSm3::Create(key->second));
    return absl::OkStatus();
  }

  const AuditKeys& keys_;
  AuditPosition& position_;
  std::optional<HmacSm3> hmac_;
};

}  // namespace

absl::StatusOr<std::string> ChainLine(HmacSm3& hmac, AuditPosition& position,
                                      std::string_view fields) {
  std::timespec now = {};
  std::timespec_get(&now, TIME_UTC);
  std::string line;
  line.reserve(fields.size() + 2 * kTailBytes);
  line.append(kStart).append(std::to_string(position.entry + 1));
  line.append(R"(,"time":")").append(SecondText(now.tv_sec)).push_back('.');
  line.append(std::to_string(1'000'000 + now.tv_nsec / 1000), 1);
  line.append("Z\"").append(fields);
  SM4D_ASSIGN_OR_RETURN(position.mac, MacOf(hmac, position.mac, line));
  ++position.entry;
  line.append(kBeforeMac).append(position.mac).append(kEnd).push_back('\n');
  return line;
}

std::string OpeningFields(const AuditPosition& position, size_t dropped_bytes) {
  return fmt::format(R"({},"key":"{}","previous":{},"dropped_bytes":{})",
                     kOpened, position.key_id, JsonText(position.mac),
                     dropped_bytes);
}

std::optional<AuditPosition> PositionAfter(std::string_view line) {
  if (line.size() < kStart.size() + kTailBytes || !line.starts_with(kStart) ||
      !line.ends_with(kEnd)) {
    return std::nullopt;
  }
  const std::string_view tail = line.substr(line.size() - kTailBytes);
  int64_t entry = 0;
  std::from_chars(line.data() + kStart.size(), line.data() + line.size(),
                  entry);
  if (entry <= 0 || !tail.starts_with(kBeforeMac)) return std::nullopt;
  return AuditPosition{static_cast<uint64_t>(entry),
                       std::string(tail.substr(kBeforeMac.size(), kMacDigits))};
}

absl::Status VerifyChain(const AuditKeys& keys, AuditPosition& position,
                         std::string_view lines, uint64_t lines_before) {
  Verifier verifier(keys, position);
  for (uint64_t number = lines_before + 1; !lines.empty(); ++number) {
    std::string_view line = lines.substr(0, lines.find('\n'));
    lines.remove_prefix(std::min(line.size() + 1, lines.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (line.empty()) continue;
    if (const absl::Status status = verifier.Check(line); !status.ok()) {
      return Error(status.code(), "line {}: {}", number, MessageOf(status));
    }
  }
  return absl::OkStatus();
}

void AppendJsonText(std::string_view text, std::string& out) {
  if (std::ranges::all_of(text, [](char c) {
        return c >= ' ' && c <= '~' && c != '"' && c != '\\';
      })) {
    out.append(1, '"').append(text).push_back('"');
  } else {
    out += nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/true,
                                     nlohmann::json::error_handler_t::replace);
  }
}

std::string JsonText(std::string_view text) {
  std::string quoted;
  AppendJsonText(text, quoted);
  return quoted;
}

}  // namespace sm4d
