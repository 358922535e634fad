#include "common/format/frame.h"

#include <algorithm>

#include "common/base/big_endian.h"

namespace sm4d {
namespace {

constexpr uint8_t kAckBit = 0x80;

FrameNonce NonceOfFrame(const Frame& frame) {
  FrameNonce nonce = {};
  std::copy_n(frame.bytes.begin(), kFrameHeaderBytes, nonce.begin());
  return nonce;
}

}  // namespace

std::optional<Suite> SuiteOfKind(int64_t kind) {
  for (const Suite suite : {Suite::kGcm, Suite::kCcm}) {
    if (kind == static_cast<int64_t>(suite)) return suite;
  }
  return std::nullopt;
}

std::string_view NameOf(Suite suite) {
  return suite == Suite::kGcm ? "gcm" : "ccm";
}

std::optional<Frame> Frame::Parse(Bytes bytes) {
  if (bytes.size() < kFrameHeaderBytes) return std::nullopt;
  const std::optional<Suite> suite = SuiteOfKind(bytes[0]);
  if (!suite) return std::nullopt;
  const Frame frame = {.bytes = bytes,
                       .suite = *suite,
                       .device = LoadBigEndian<uint32_t>(&bytes[1]),
                       .counter = LoadBigEndian<uint32_t>(&bytes[5])};
  if (bytes.size() < frame.ack_size() ||
      frame.payload_size() > kMaxPayloadBytes) {
    return std::nullopt;
  }
  return frame;
}

sm4::Job OpeningJob(const Frame& frame, const sm4::Key& key, FrameNonce& nonce,
                    uint8_t* payload) {
  nonce = NonceOfFrame(frame);
  return {
      .op = frame.suite == Suite::kGcm ? sm4::Op::kGcmOpen : sm4::Op::kCcmOpen,
      .key = &key,
      .iv = nonce,
      .input = frame.bytes.subspan(kFrameHeaderBytes),
      .output = {payload, frame.payload_size()},
      .tag_size = static_cast<uint8_t>(frame.tag_size())};
}

sm4::Job AckJob(const Frame& frame, const sm4::Key& key, FrameNonce& nonce,
                std::span<uint8_t, kMaxAckBytes> ack) {
  nonce = NonceOfFrame(frame);
  nonce[0] |= kAckBit;
  std::copy_n(nonce.begin(), kFrameHeaderBytes, ack.begin());
  return {
      .op = frame.suite == Suite::kGcm ? sm4::Op::kGcmSeal : sm4::Op::kCcmSeal,
      .key = &key,
      .iv = nonce,
      .aad = frame.tag(),
      .output = ack.subspan(kFrameHeaderBytes, frame.tag_size()),
      .tag_size = static_cast<uint8_t>(frame.tag_size())};
}

}  // namespace sm4d
