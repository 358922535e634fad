// Devices as people write them down: an id, a suite, or a CSV file of them.

#ifndef CLIENT_CLI_DEVICE_LIST_H_
#define CLIENT_CLI_DEVICE_LIST_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/cpp/telemetry_client.h"
#include "common/base/file.h"
#include "common/text/sheet_options.h"

namespace sm4d::cli {

// Decimal, whatever its leading zeros.
std::optional<uint32_t> ParseDeviceId(std::string_view text);
// A check for an option: what is wrong with an id, or nothing.
std::string ComplaintAboutId(const std::string& text);

// SUITE_UNSPECIFIED if there is none of that name.
v1::Suite SuiteNamed(std::string_view name);
std::string SuiteText(v1::Suite suite);

// The columns are id, suite and key: by those headings, or in that order if
// there are none. A suite or key that is left out stays empty. An error names
// the line, and never repeats a cell, which may be a key.
absl::StatusOr<std::vector<DeviceToEnrol>> ReadDeviceList(
    const File& file, const SheetOptions& options);

}  // namespace sm4d::cli

#endif  // CLIENT_CLI_DEVICE_LIST_H_
