// A device's frame and its ack, as Jobs. docs/devices.md has the format.

#ifndef COMMON_FORMAT_FRAME_H_
#define COMMON_FORMAT_FRAME_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "common/base/bytes.h"
#include "sm4/job.h"

namespace sm4d {

// Its value is a frame's first byte.
enum class Suite : uint8_t { kGcm = 0x10, kCcm = 0x11 };

inline constexpr size_t kFrameHeaderBytes = 9;
inline constexpr size_t kMaxPayloadBytes = 1024;
inline constexpr size_t kMaxAckBytes = kFrameHeaderBytes + sm4::kTagBytes;
inline constexpr size_t kMaxFrameBytes = kMaxAckBytes + kMaxPayloadBytes;

std::optional<Suite> SuiteOfKind(int64_t kind);
std::string_view NameOf(Suite suite);

// A well-formed frame, which may yet be forged.
struct Frame {
  static std::optional<Frame> Parse(Bytes bytes);

  size_t tag_size() const { return suite == Suite::kGcm ? 16 : 8; }
  size_t payload_size() const { return bytes.size() - ack_size(); }
  size_t ack_size() const { return kFrameHeaderBytes + tag_size(); }
  Bytes tag() const { return bytes.last(tag_size()); }

  Bytes bytes;
  Suite suite = Suite::kGcm;
  uint32_t device = 0;
  uint32_t counter = 0;
};

using FrameNonce = std::array<uint8_t, sm4::kGcmNonceBytes>;

// The Job borrows `nonce`, which this fills in, and the other arguments.
sm4::Job OpeningJob(const Frame& frame, const sm4::Key& key, FrameNonce& nonce,
                    uint8_t* payload);

// Likewise. Two acks for one counter would reuse a nonce, so only that of the
// stored frame may ever leave the daemon.
sm4::Job AckJob(const Frame& frame, const sm4::Key& key, FrameNonce& nonce,
                std::span<uint8_t, kMaxAckBytes> ack);

}  // namespace sm4d

#endif  // COMMON_FORMAT_FRAME_H_
