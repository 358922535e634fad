// How many frames met each fate.

#ifndef CLIENT_CLI_VERDICT_PRINTING_H_
#define CLIENT_CLI_VERDICT_PRINTING_H_

#include <string>

#include "client/cli/printing.h"
#include "client/cpp/telemetry_client.h"

namespace sm4d::cli {

using VerdictList = google::protobuf::RepeatedPtrField<v1::VerdictCount>;

inline Json CountsJson(const VerdictList& counts) {
  Json json = Json::object();
  for (const v1::VerdictCount& count : counts) {
    json[NameOf(count.verdict())] = count.frames();
  }
  return json;
}

// A table after a blank line, or nothing.
inline std::string CountsText(const VerdictList& counts) {
  if (counts.empty()) return "";
  Table table = {{"VERDICT", "FRAMES"}};
  for (const v1::VerdictCount& count : counts) {
    table.push_back({NameOf(count.verdict()), std::to_string(count.frames())});
  }
  return "\n" + Aligned(table);
}

}  // namespace sm4d::cli

#endif  // CLIENT_CLI_VERDICT_PRINTING_H_
