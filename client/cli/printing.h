// A command's result on standard output, for a person or as JSON.

#ifndef CLIENT_CLI_PRINTING_H_
#define CLIENT_CLI_PRINTING_H_

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "common/base/status.h"

namespace sm4d::cli {

using Json = nlohmann::ordered_json;
using Table = std::vector<std::vector<std::string>>;

class Printer {
 public:
  explicit Printer(bool json) : json_(json) {}

  // Prints whichever form was asked for. The text ends in a line break, or is
  // empty.
  absl::Status Print(const Json& json, const std::string& text) const;

 private:
  bool json_;
};

// With its columns lined up.
std::string Aligned(const Table& rows);

// RFC 3339, in UTC.
std::string TimeText(int64_t unix_seconds);

// Such as "1.5 GB".
std::string SizeText(double bytes);

}  // namespace sm4d::cli

#endif  // CLIENT_CLI_PRINTING_H_
