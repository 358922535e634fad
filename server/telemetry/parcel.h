// Frames that arrived together, on their way to a verdict.

#ifndef SERVER_TELEMETRY_PARCEL_H_
#define SERVER_TELEMETRY_PARCEL_H_

#include <vector>

#include "server/engine/engine.h"
#include "server/telemetry/device_registry.h"
#include "server/telemetry/verdict.h"

namespace sm4d {

class Parcel : public Batch {
 public:
  struct Item {
    size_t offset = 0;
    size_t size = 0;
    // Unless it is malformed.
    Frame frame;
    Verdict verdict = Verdict::kNotStored;
    // The key that opened it, or else the device's newest. Null if the frame is
    // malformed or its device unknown.
    const DeviceKey* key = nullptr;
    const uint8_t* ack = nullptr;
  };

  // Copies it. It may be anything at all.
  void Add(Bytes frame);

  size_t size() const { return items_.size(); }
  // Roughly the memory that it comes to take.
  size_t weight() const { return 2 * bytes_.size() + 512 * size(); }
  // Whether it is worth sending on without waiting for more.
  bool full() const { return size() >= 2048; }

  // Refuses what needs no cipher, and makes Jobs for the rest. An ack is made
  // along with its frame's check, so that a frame takes one trip.
  void MakeJobs(const DeviceRegistry& devices);
  // Gives authentic frames the verdict kStored, for the store to overrule.
  void ReadResults();

  std::span<Item> items() { return items_; }
  std::span<const Item> items() const { return items_; }
  // Empty unless the item's verdict is one that is acknowledged.
  static Bytes AckOf(const Item& item);

 private:
  // One frame under one key. It has two Jobs.
  struct Trial {
    Item* item;
    const DeviceKey* key;
    FrameNonce nonce;
    FrameNonce ack_nonce;
    std::array<uint8_t, kMaxAckBytes> ack;
  };

  void Screen(Item& item, const DeviceRegistry& devices);

  std::vector<uint8_t> bytes_;
  std::vector<Item> items_;
  SecretVector<Trial> trials_;
  SecretBytes payloads_;
};

}  // namespace sm4d

#endif  // SERVER_TELEMETRY_PARCEL_H_
