#include "server/telemetry/parcel.h"

namespace sm4d {

void Parcel::Add(Bytes frame) {
  if (frame.size() > kMaxFrameBytes) frame = {};
  items_.push_back({.offset = bytes_.size(), .size = frame.size()});
  bytes_.insert(bytes_.end(), frame.begin(), frame.end());
}

void Parcel::Screen(Item& item, const DeviceRegistry& devices) {
  const std::optional<Frame> frame =
      Frame::Parse(Bytes(bytes_).subspan(item.offset, item.size));
  if (!frame) {
    item.verdict = Verdict::kMalformed;
    return;
  }
  item.frame = *frame;
  const KeysToTry keys = devices.ToTry(frame->device);
  item.key = keys[0];
  if (item.key == nullptr) {
    item.verdict = Verdict::kUnknownDevice;
  } else if (item.key->state == DeviceKeyState::kRevoked) {
    item.verdict = Verdict::kRevoked;
  } else {
    item.verdict = Verdict::kWrongSuite;
    for (const DeviceKey* key : keys) {
      if (key == nullptr || key->suite != frame->suite) continue;
      item.verdict = Verdict::kNotStored;
      trials_.push_back({.item = &item, .key = key});
    }
  }
}

void Parcel::MakeJobs(const DeviceRegistry& devices) {
  trials_.reserve(items_.size());
  for (Item& item : items_) Screen(item, devices);
  size_t payload_bytes = 0;
  for (const Trial& trial : trials_) {
    payload_bytes += trial.item->frame.payload_size();
  }
  payloads_.resize(payload_bytes);
  uint8_t* payload = payloads_.data();
  jobs.reserve(2 * trials_.size());
  for (Trial& trial : trials_) {
    const Frame& frame = trial.item->frame;
    jobs.push_back(OpeningJob(frame, trial.key->key, trial.nonce, payload));
    jobs.push_back(AckJob(frame, trial.key->key, trial.ack_nonce, trial.ack));
    payload += frame.payload_size();
  }
}

void Parcel::ReadResults() {
  for (size_t i = 0; i < trials_.size(); ++i) {
    Item& item = *trials_[i].item;
    if (item.verdict == Verdict::kStored) continue;
    if (jobs[2 * i].result == sm4::Result::kAuthenticationFailed) {
      item.verdict = Verdict::kBadTag;
    } else if (jobs[2 * i].result == sm4::Result::kOk &&
               jobs[2 * i + 1].result == sm4::Result::kOk) {
      item.verdict = Verdict::kStored;
      item.key = trials_[i].key;
      item.ack = trials_[i].ack.data();
    }
  }
}

Bytes Parcel::AckOf(const Item& item) {
  if (!IsAcknowledged(item.verdict)) return {};
  return {item.ack, item.frame.ack_size()};
}

}  // namespace sm4d
