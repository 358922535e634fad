// Takes a Message through a Stream.

#ifndef TESTS_CPU_IN_PARTS_H_
#define TESTS_CPU_IN_PARTS_H_

#include <algorithm>
#include <vector>

#include "sm4/stream.h"
#include "tests/cpu/message.h"

namespace sm4d::testing {

inline constexpr Op kStreamOps[] = {
    Op::kCtr,        Op::kGcmSeal,    Op::kGcmOpen,    Op::kEcbEncrypt,
    Op::kEcbDecrypt, Op::kCbcEncrypt, Op::kCbcDecrypt, Op::kCfbEncrypt,
    Op::kCfbDecrypt, Op::kOfb};

// Cuts the text, and any associated data, into parts of about these sizes and
// then the rest. `output` may be the input.
inline sm4::Result RunInParts(sm4::Stream& stream, const Message& message,
                              const std::vector<size_t>& sizes,
                              std::span<uint8_t> output) {
  const Op op = message.op;
  stream.SetKey(std::span(message.key).first<16>());
  sm4::Result result = stream.Start(op, message.iv, message.offset);
  const auto each_part = [&](std::span<const uint8_t> all, const auto& take) {
    size_t at = 0;
    for (size_t i = 0; i <= sizes.size() && result == sm4::Result::kOk; ++i) {
      size_t size =
          std::min(i < sizes.size() ? sizes[i] : SIZE_MAX, all.size() - at);
      if (TakesWholeBlocks(op)) size -= size % 16;
      result = take(all.subspan(at, size), at);
      at += size;
    }
  };
  const bool is_gcm = op == Op::kGcmSeal || op == Op::kGcmOpen;
  if (is_gcm) {
    each_part(message.aad,
              [&](auto part, size_t) { return stream.Authenticate(part); });
  }
  const std::span input(message.input);
  const size_t size =
      input.size() - (op == Op::kGcmOpen ? message.tag_size : 0);
  each_part(input.first(size), [&](auto part, size_t at) {
    return stream.Update(part, output.subspan(at, part.size()));
  });
  if (!is_gcm || result != sm4::Result::kOk) return result;
  return op == Op::kGcmSeal ? stream.Finish(output.subspan(size).first<16>())
                            : stream.Verify(input.subspan(size));
}

}  // namespace sm4d::testing

#endif  // TESTS_CPU_IN_PARTS_H_
