// Key files, device lists, and values that people type.

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <sys/mman.h>
#include <unistd.h>

#include <set>

#include "client/cli/device_list.h"
#include "common/base/units.h"
#include "common/text/key_file.h"
#include "common/text/text_reader.h"
#include "tests/fuzz/targets.h"

namespace sm4d::fuzz {
namespace {

// Of ASCII text.
std::string InUtf16(std::string_view text) {
  std::string wide = "\xff\xfe";
  for (const char c : text) wide += {c, '\0'};
  return wide;
}

void RequireKeyReadsBack(Bytes key) {
  const std::pair<KeyEncoding, std::string> files[] = {
      {KeyEncoding::kHex, absl::BytesToHexString(AsText(key)) + "\r\n"},
      {KeyEncoding::kBase64, absl::Base64Escape(AsText(key))},
      {KeyEncoding::kBase64, absl::WebSafeBase64Escape(AsText(key))}};
  for (const auto& [encoding, text] : files) {
    for (const std::string& file : {text, InUtf16(text)}) {
      Require(AsText(Must(DecodeKey(AsBytes(file), encoding, {key.size()}))) ==
                  AsText(key),
              "a key that Abseil encodes is decoded");
    }
  }
}

// What is left of a hex file without its prefixes and separators.
std::string HexDigitsIn(Bytes file) {
  std::string digits;
  for (const char c : Must(DecodeText(file))) {
    if (absl::ascii_isxdigit(c)) digits += absl::ascii_tolower(c);
    if (absl::ascii_tolower(c) == 'x') digits.pop_back();
  }
  return digits;
}

absl::StatusOr<std::vector<DeviceToEnrol>> DevicesListedIn(Bytes text) {
  const File file(memfd_create("list", 0), "list");
  Require(file.Write(text).ok() && lseek(file.descriptor(), 0, SEEK_SET) == 0,
          "a file in memory can be written");
  return cli::ReadDeviceList(file, {});
}

std::string ListOf(const std::vector<DeviceToEnrol>& devices) {
  std::string list = "id,suite,key\n";
  for (const DeviceToEnrol& device : devices) {
    const bool has_suite = device.suite != v1::SUITE_UNSPECIFIED;
    list += fmt::format("{},{},{}\n", device.id,
                        has_suite ? cli::SuiteText(device.suite) : "",
                        Hex(device.key));
  }
  return list;
}

}  // namespace

void FuzzKeyFile(Bytes input) {
  using enum KeyEncoding;
  for (const KeyEncoding encoding : {kHex, kBase64, kText, kBinary}) {
    const absl::StatusOr<SecretBytes> key = DecodeKey(input, encoding, {16});
    if (!Accepted(key.status())) {
      Require(key.status().message().size() < 160,
              "an error is too short to repeat the file");
      continue;
    }
    Require(key->size() == 16, "a key has the size asked for");
    Require(encoding != kHex || Hex(*key) == HexDigitsIn(input),
            "no digit is dropped or made up");
  }
  RequireKeyReadsBack(input);
}

void FuzzDeviceList(Bytes input) {
  const auto devices = DevicesListedIn(input);
  if (!Accepted(devices.status())) return;
  std::set<uint32_t> ids;
  for (const DeviceToEnrol& device : *devices) {
    Require(ids.insert(device.id).second, "no device is listed twice");
    Require(device.key.empty() || device.key.size() == 16, "a key is whole");
  }
  const std::string list = ListOf(*devices);
  Require(ListOf(Must(DevicesListedIn(AsBytes(InUtf16(list))))) == list,
          "a list reads back as its devices");
}

void FuzzUnits(Bytes input) {
  const std::string_view text = AsText(input);
  if (const auto duration = ParseDuration(text); Accepted(duration.status())) {
    Require(duration->count() >= 0 &&
                Must(ParseDuration(DurationText(*duration))) == *duration,
            "a duration reads back");
  }
  if (const auto size = ParseSize(text); Accepted(size.status())) {
    Require(Must(ParseSize(fmt::format("{} B", *size))) == *size,
            "a size reads back");
  }
  if (const auto address = ParseHostPort(text); Accepted(address.status())) {
    const HostPort again = Must(
        ParseHostPort(fmt::format("[{}]:{}", address->host, address->port)));
    Require(again.host == address->host && again.port == address->port,
            "an address reads back");
  }
}

}  // namespace sm4d::fuzz
