// What one call did, gathered for the audit log and the metrics.

#ifndef SERVER_GATE_RECEIPT_H_
#define SERVER_GATE_RECEIPT_H_

#include <atomic>
#include <cstdint>
#include <set>
#include <string>
#include <utility>

#include "common/base/status.h"

namespace sm4d {

// For one thread at a time, except for the byte counts. Nothing secret goes in.
struct Receipt {
  // Returns how many have failed so far.
  uint64_t NoteFailedItem(const absl::Status& status) {
    first_item_failure.Update(status);
    denied_items += absl::IsPermissionDenied(status) ? 1 : 0;
    return ++failed_items;
  }

  // Names and versions. A version of zero means the key as a whole.
  std::set<std::pair<std::string, uint32_t>> keys;
  // Keys that exist, and that the caller had no grant on.
  std::set<std::string> refused_keys;
  // What else the call was about, such as "device 7" or a grant.
  std::string subject;

  // For a batch.
  uint64_t items = 0;
  uint64_t failed_items = 0;
  uint64_t denied_items = 0;
  absl::Status first_item_failure;
  // Derived keys that the reply gives to the client.
  uint64_t handed_out = 0;

  std::atomic<uint64_t> bytes_in = 0;
  std::atomic<uint64_t> bytes_out = 0;
};

}  // namespace sm4d

#endif  // SERVER_GATE_RECEIPT_H_
