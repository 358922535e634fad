// Records, as Jobs. docs/formats.md defines the format.

#ifndef COMMON_FORMAT_RECORD_H_
#define COMMON_FORMAT_RECORD_H_

#include <string>
#include <vector>

#include "common/format/key_material.h"
#include "common/format/layout.h"
#include "sm4/backend.h"

namespace sm4d {

// For the leased records that start with `head`.
absl::StatusOr<SecretBytes> LeasedSubkey(const sm4::Backend& backend,
                                         const sm4::Key& key, Bytes head);

struct RecordItem {
  // An item whose status is not OK is passed over, and keeps that status.
  absl::Status status;
  KeyLease key;
  // A value to seal, or a record that KeyIdOfRecord has accepted.
  Bytes input;
  Bytes context;
};

// What a batch of items comes to, in their order. A failed item has length
// zero.
struct BatchResults {
  std::string data;
  std::vector<uint32_t> lengths;
  std::vector<absl::Status> statuses;
};

// The Jobs borrow the items' inputs, and write to memory that is held here. An
// item with a SIV key has a deterministic record, whatever the type.
class RecordJobs {
 public:
  static absl::StatusOr<RecordJobs> Sealing(RecordType type,
                                            std::vector<RecordItem> items);
  // `random` has each item's salt and nonce.
  static RecordJobs Sealing(RecordType type, std::vector<RecordItem> items,
                            Bytes random);
  static RecordJobs Opening(std::vector<RecordItem> items);

  RecordJobs(RecordJobs&&) = default;
  // Wipes what was not taken.
  ~RecordJobs();

  std::vector<sm4::Job>& jobs() { return jobs_; }

  // Once the Jobs have run.
  BatchResults TakeResults();
  // The same for a lone item, whose result stays in here.
  absl::StatusOr<Bytes> OnlyResult() const;

 private:
  RecordJobs(sm4::Op op, std::vector<RecordItem> items);

  size_t OutputBytes(const RecordItem& item) const;
  void AddJob(const RecordItem& item, Bytes header, Bytes input,
              MutableBytes output);
  void AddSivJob(const RecordItem& item, Bytes header, Bytes input,
                 MutableBytes output);

  sm4::Op op_;
  std::vector<RecordItem> items_;
  std::vector<sm4::Job> jobs_;
  std::string output_;
  // Each Job's derivation block and associated data.
  std::vector<uint8_t> scratch_;
  MutableBytes unused_scratch_;
};

}  // namespace sm4d

#endif  // COMMON_FORMAT_RECORD_H_
