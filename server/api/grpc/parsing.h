// Bounds what parsing a request can take. Two bytes on the wire can be an item
// of a list, or an unknown field, that takes 64 bytes in memory.

#ifndef SERVER_API_GRPC_PARSING_H_
#define SERVER_API_GRPC_PARSING_H_

#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>

#include "common/base/status.h"

namespace sm4d {

// About how much memory `bytes` would need as a `type`, beyond their own size.
// It reads only tags and lengths, and fails once the sum is past `limit`.
absl::StatusOr<size_t> ParsingCost(grpc::ByteBuffer& bytes,
                                   const google::protobuf::Descriptor& type,
                                   size_t limit);

// For a message that holds no list, as those of streams. Uses `bytes` up.
absl::Status ParseFlat(grpc::ByteBuffer& bytes,
                       google::protobuf::Message& message);

absl::Status Unparsable();

}  // namespace sm4d

#endif  // SERVER_API_GRPC_PARSING_H_
