#include "server/api/grpc/parsing.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include "common/base/limits.h"

namespace sm4d {
namespace {

namespace protobuf = google::protobuf;

// These allow for a list that doubles as it grows.
constexpr size_t kCostOfNumber = 32;
constexpr size_t kCostOfStringOrMessage = 64;
constexpr size_t kCostOfPackedByte = 16;
constexpr size_t kMaxFlatCost = 64 * kKibibyte;

// Groups are left out, since proto3 has none.
enum WireType : uint8_t { kVarint, kFixed64, kDelimited, kFixed32 = 5 };

struct CostScan {
  // Each returns false on malformed input, or once the cost is past the limit.
  bool Message(const protobuf::Descriptor& type, int size) {
    const auto outer = input.PushLimit(size);
    while (input.BytesUntilLimit() > 0) {
      if (!Field(type) || cost > limit) return false;
    }
    input.PopLimit(outer);
    return true;
  }

  bool Field(const protobuf::Descriptor& type) {
    const uint32_t tag = input.ReadTag();
    if (tag == 0) return false;
    const uint32_t wire_type = tag % 8;
    if (wire_type == kDelimited) {
      return Delimited(type.FindFieldByNumber(static_cast<int>(tag / 8)));
    }
    cost += kCostOfNumber;
    uint64_t ignored = 0;
    return (wire_type == kVarint && input.ReadVarint64(&ignored)) ||
           (wire_type == kFixed64 && input.Skip(8)) ||
           (wire_type == kFixed32 && input.Skip(4));
  }

  // `field` is null if it is unknown.
  bool Delimited(const protobuf::FieldDescriptor* field) {
    int size = 0;
    if (!input.ReadVarintSizeAsInt(&size) || size > input.BytesUntilLimit()) {
      return false;
    }
    cost += kCostOfStringOrMessage;
    if (field != nullptr && field->message_type() != nullptr) {
      return Message(*field->message_type(), size);
    }
    if (field != nullptr && field->is_packable()) {
      cost += kCostOfPackedByte * size;
    }
    return input.Skip(size);
  }

  protobuf::io::CodedInputStream input;
  size_t limit;
  size_t cost = 0;
};

}  // namespace

absl::Status Unparsable() {
  return Error(Code::kInvalidArgument, "a message does not parse");
}

absl::StatusOr<size_t> ParsingCost(grpc::ByteBuffer& bytes,
                                   const protobuf::Descriptor& type,
                                   size_t limit) {
  grpc::ProtoBufferReader reader(&bytes);
  CostScan scan = {protobuf::io::CodedInputStream(&reader), limit};
  if (scan.Message(type, static_cast<int>(bytes.Length()))) return scan.cost;
  if (scan.cost <= limit) return Unparsable();
  return Error(Code::kResourceExhausted,
               "a message has too many items or fields, which would take over "
               "{} bytes to parse; send fewer at a time",
               limit);
}

absl::Status ParseFlat(grpc::ByteBuffer& bytes, protobuf::Message& message) {
  SM4D_RETURN_IF_ERROR(
      ParsingCost(bytes, *message.GetDescriptor(), kMaxFlatCost).status());
  const grpc::Status parsed =
      grpc::SerializationTraits<protobuf::Message>::Deserialize(&bytes,
                                                                &message);
  return parsed.ok() ? absl::OkStatus() : Unparsable();
}

}  // namespace sm4d
