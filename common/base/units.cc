#include "common/base/units.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <span>

namespace sm4d {
namespace {

struct Unit {
  std::string_view name;
  uint64_t worth;
};

constexpr Unit kDurationUnits[] = {
    {"d", 86400}, {"h", 3600}, {"m", 60}, {"s", 1}};
constexpr Unit kSizeUnits[] = {{"kib", 1 << 10},
                               {"mib", 1 << 20},
                               {"gib", 1 << 30},
                               {"tib", uint64_t{1} << 40},
                               {"kb", 1000},
                               {"mb", 1'000'000},
                               {"gb", 1'000'000'000},
                               {"tb", 1'000'000'000'000},
                               {"b", 1}};

// Adds up whole numbers, each with a unit. Case and spaces do not count.
std::optional<uint64_t> Sum(std::string_view text, std::span<const Unit> units,
                            uint64_t most) {
  std::string plain = absl::AsciiStrToLower(std::string(text));
  std::erase(plain, ' ');
  std::string_view rest = plain;
  uint64_t sum = 0;
  do {
    uint64_t count = 0;
    const auto [end, error] =
        std::from_chars(rest.data(), rest.data() + rest.size(), count);
    rest.remove_prefix(end - rest.data());
    const auto unit = std::ranges::find_if(
        units, [rest](const Unit& one) { return rest.starts_with(one.name); });
    if (error != std::errc() || unit == units.end() ||
        count > (most - sum) / unit->worth) {
      return std::nullopt;
    }
    sum += count * unit->worth;
    rest.remove_prefix(unit->name.size());
  } while (!rest.empty());
  return sum;
}

}  // namespace

absl::StatusOr<std::chrono::seconds> ParseDuration(std::string_view text) {
  if (text.find('M') != std::string_view::npos) {
    return Error(Code::kInvalidArgument,
                 "{} could mean months or minutes; write days, as in 30d, or "
                 "minutes with a small m",
                 Quoted(text));
  }
  if (const auto sum = Sum(text, kDurationUnits, uint64_t{36525} * 86400)) {
    return std::chrono::seconds(*sum);
  }
  return Error(Code::kInvalidArgument,
               "{} is not a duration of up to 100 years; write one such as "
               "90s, 15m, 12h or 30d",
               Quoted(text));
}

std::string DurationText(std::chrono::seconds duration) {
  const uint64_t seconds = duration.count();
  const Unit& unit = *std::ranges::find_if(
      kDurationUnits,
      [seconds](const Unit& one) { return seconds % one.worth == 0; });
  return fmt::format("{}{}", seconds / unit.worth, unit.name);
}

absl::StatusOr<uint64_t> ParseSize(std::string_view text) {
  if (const auto sum = Sum(text, kSizeUnits, INT64_MAX)) return *sum;
  return Error(Code::kInvalidArgument,
               "{} is not a size; write a whole number and a unit, such as "
               "512MiB or 8GiB",
               Quoted(text));
}

absl::StatusOr<HostPort> ParseHostPort(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const std::string_view digits = text.substr(colon + 1);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  uint16_t port = 0;
  const char* const last = digits.data() + digits.size();
  const bool has_port =
      colon != std::string_view::npos &&
      std::from_chars(digits.data(), digits.data() + digits.size(), port).ptr ==
          last;
  if (!has_port || port == 0 || host.empty() ||
      host.find_first_of(bracketed ? " /" : " /:") != std::string_view::npos) {
    return Error(Code::kInvalidArgument,
                 "{} is not HOST:PORT, such as 127.0.0.1:7443 or [::]:7443",
                 Quoted(text));
  }
  return HostPort{std::string(host), port};
}

}  // namespace sm4d
