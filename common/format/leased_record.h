// Leased records, as a client seals and opens them under one salt's subkey.
// docs/formats.md defines the format.
//
// This needs only libsm4, so that bindings to other languages can build it.

#ifndef COMMON_FORMAT_LEASED_RECORD_H_
#define COMMON_FORMAT_LEASED_RECORD_H_

#include <array>
#include <atomic>
#include <chrono>

#include "common/base/bytes.h"
#include "sm4/backend.h"
#include "sm4/job.h"

namespace sm4d {

// type(1) || key_id(8) || salt(12) || nonce(12) || ciphertext || tag(16)
inline constexpr size_t kRecordSaltOffset = 9;
inline constexpr size_t kRecordNonceOffset = 21;
inline constexpr size_t kRecordHeaderBytes = 33;
inline constexpr size_t kRecordOverhead = 49;
inline constexpr uint8_t kLeasedRecordType = 5;

// All that comes before the nonce.
using RecordHead = std::array<uint8_t, kRecordNonceOffset>;

// One salt's subkey, for a limited time and number of records. Thread-safe, and
// processes forked from its owner share the one count.
class RecordKey {
 public:
  // Its time runs from now, and also while the machine is suspended.
  RecordKey(const RecordHead& head,
            std::span<const uint8_t, sm4::kKeyBytes> subkey,
            std::chrono::nanoseconds lifetime, uint32_t max_records);
  RecordKey(const RecordKey&) = delete;
  RecordKey& operator=(const RecordKey&) = delete;
  ~RecordKey();

  bool has_expired() const;
  // Whether one more record may be sealed. If so, it is counted.
  [[nodiscard]] bool TakeRecord();

  const RecordHead& head() const { return head_; }
  const sm4::Key& subkey() const { return subkey_; }

 private:
  const RecordHead head_;
  const sm4::Key subkey_;
  const std::chrono::nanoseconds expiry_;
  // In shared memory. Null if it may seal none.
  std::atomic<int64_t>* records_left_ = nullptr;
};

struct LeasedItem {
  const RecordKey* key;
  // A value, or a whole record that starts with the key's head.
  Bytes input;
  Bytes context;
  // kRecordOverhead longer, or shorter, than the input.
  MutableBytes output;
  // Set by opening. If false, the output is zeros.
  bool is_authentic = false;
};

// Each item's key has counted it. Nonces come from the kernel, since processes
// fork and machines are cloned. False, with errno set, if it gives none.
[[nodiscard]] bool SealLeasedRecords(const sm4::Backend& backend,
                                     std::span<const LeasedItem> items);
void OpenLeasedRecords(const sm4::Backend& backend,
                       std::span<LeasedItem> items);

}  // namespace sm4d

#endif  // COMMON_FORMAT_LEASED_RECORD_H_
