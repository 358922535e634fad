// The lines of the audit log, and the chain through them. docs/access.md
// defines both.

#ifndef SERVER_GATE_AUDIT_CHAIN_H_
#define SERVER_GATE_AUDIT_CHAIN_H_

#include <optional>
#include <string>
#include <string_view>

#include "common/format/hmac.h"
#include "server/gate/audit_store.h"

namespace sm4d {

// `fields` are members of a JSON object, each after a comma. Returns the line,
// with its ending, and moves `position` past it.
absl::StatusOr<std::string> ChainLine(HmacSm3& hmac, AuditPosition& position,
                                      std::string_view fields);

// The fields of the line that each file starts with. It says where the chain
// stood, so that the file can be checked alone.
std::string OpeningFields(const AuditPosition& position, size_t dropped_bytes);

// The entry and MAC that a line claims. Null if it has not the shape of one.
std::optional<AuditPosition> PositionAfter(std::string_view line);

// Checks that `lines` follow from `position`, and moves it past them. At entry
// zero, any opening line may come first.
absl::Status VerifyChain(const AuditKeys& keys, AuditPosition& position,
                         std::string_view lines, uint64_t lines_before);

// With its quotes.
std::string JsonText(std::string_view text);
void AppendJsonText(std::string_view text, std::string& out);

}  // namespace sm4d

#endif  // SERVER_GATE_AUDIT_CHAIN_H_
