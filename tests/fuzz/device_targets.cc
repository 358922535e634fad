// What passes between a device and the daemon, and the device's own storage.
// The edge SDK and the daemon share no code, so each checks the other.

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "client/edge/src/sm4_edge.h"
#include "common/base/big_endian.h"
#include "common/format/frame.h"
#include "tests/fuzz/targets.h"

namespace sm4d::fuzz {
namespace {

using Image = std::array<uint8_t, SM4_STORAGE_BYTES>;
constexpr size_t kKeyAt = 12;
constexpr size_t kIdentityBytes = 28;

absl::StatusOr<std::string> OpenFrame(Bytes bytes, const sm4::Key& key) {
  const std::optional<Frame> frame = Frame::Parse(bytes);
  if (!frame) return absl::InvalidArgumentError("malformed");
  Require(bytes.size() <= kMaxFrameBytes, "a frame is short");
  std::vector<uint8_t> payload(frame->payload_size());
  FrameNonce nonce;
  sm4::Job job = OpeningJob(*frame, key, nonce, payload.data());
  RunJobs({&job, 1});
  if (job.result == sm4::Result::kOk) return std::string(AsText(payload));
  Require(job.result == sm4::Result::kAuthenticationFailed &&
              std::ranges::count(payload, 0) == std::ssize(payload),
          "a forged frame gives nothing");
  return absl::InvalidArgumentError("bad tag");
}

// Mutations would not get past the checksums. Each bit of `which` mends one.
void MendChecksums(Image& image, uint8_t which) {
  const auto identity = crc32(0, image.data(), kIdentityBytes);
  for (const size_t at : {kIdentityBytes, size_t{36}, size_t{44}}) {
    std::string sum;
    AppendBigEndian<uint32_t>(
        at == kIdentityBytes ? identity : crc32(identity, &image[at - 4], 4),
        sum);
    if (which & 1) std::ranges::copy(sum, &image[at]);
    which >>= 1;
  }
}

// Boots, seals, and has the daemon's code answer. Gives the frame's counter.
std::optional<uint32_t> BootAndSend(Image& image, Bytes payload) {
  const sm4_storage storage = {
      [](void* context, uint8_t offset, uint8_t* bytes, uint8_t size) {
        std::memcpy(bytes, static_cast<uint8_t*>(context) + offset, size);
        return true;
      },
      [](void* context, uint8_t offset, const uint8_t* bytes, uint8_t size) {
        Require(offset >= 32, "the identity is only read");
        std::memcpy(static_cast<uint8_t*>(context) + offset, bytes, size);
        return true;
      },
      image.data()};
  sm4_device device;
  std::vector<uint8_t> sent(SM4_FRAME_BYTES(payload.size()));
  size_t size = 0;
  if (sm4_device_open(&device, &storage) != SM4_OK ||
      sm4_device_seal(&device, payload.data(), payload.size(), sent.data(),
                      sent.size(), &size) != SM4_OK) {
    return std::nullopt;
  }
  sent.resize(size);
  const sm4::Key key(Bytes(image).subspan<kKeyAt, sm4::kKeyBytes>());
  Require(Must(OpenFrame(sent, key)) == AsText(payload),
          "the daemon opens what a device seals");

  const Frame frame = Frame::Parse(sent).value();
  std::array<uint8_t, kMaxAckBytes> ack = {};
  FrameNonce nonce;
  sm4::Job job = AckJob(frame, key, nonce, ack);
  RunJobs({&job, 1});
  sm4_window window = {};
  const auto hear = [&](Bytes bytes) {
    for (const uint8_t byte : bytes) sm4_window_push(&window, byte);
    return sm4_window_holds_ack(&window, &device, sent.data(), size);
  };
  Require(!hear(payload) &&
              sm4_device_check_ack(&device, sent.data(), size, payload.data(),
                                   payload.size()) != SM4_OK,
          "noise is no ack");
  Require(hear(Bytes(ack).first(frame.ack_size())),
          "a device takes the daemon's ack after any noise");
  return frame.counter;
}

}  // namespace

void FuzzFrame(Bytes input) {
  RequireOnlySeedsOpen(input, OpenFrame(input, FirstSeedKey()->key));
}

// input = image || which checksums to mend(1) || payload
void FuzzDeviceImage(Bytes input) {
  Image image;
  if (input.size() <= image.size()) return;
  std::ranges::copy(input.first(image.size()), image.begin());
  MendChecksums(image, input[image.size()]);
  const Bytes payload = input.subspan(image.size() + 1);
  const std::optional<uint32_t> first = BootAndSend(image, payload);
  const std::optional<uint32_t> second = BootAndSend(image, payload);
  Require(!second || (first && *first < *second), "no counter is used twice");
}

}  // namespace sm4d::fuzz
