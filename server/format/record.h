// Records, as Jobs. docs/formats.md defines the format.

#ifndef SERVER_FORMAT_RECORD_H_
#define SERVER_FORMAT_RECORD_H_

#include <array>
#include <string>
#include <vector>

#include "common/format/key_material.h"
#include "common/format/layout.h"
#include "server/engine/engine.h"
#include "server/format/batch_results.h"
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

// The items' inputs must outlive the Batch's run.
class RecordBatch : public Batch {
 public:
  static absl::StatusOr<std::shared_ptr<RecordBatch>> Sealing(
      RecordType type, std::vector<RecordItem> items);
  // `random` has each item's salt and nonce.
  static std::shared_ptr<RecordBatch> Sealing(RecordType type,
                                              std::vector<RecordItem> items,
                                              Bytes random);
  static std::shared_ptr<RecordBatch> Opening(std::vector<RecordItem> items);

  // Wipes what was not taken.
  ~RecordBatch() override;

  // Once the Jobs have run.
  BatchResults TakeResults();

  // The result of a Batch of one item, which stays in the Batch.
  absl::StatusOr<Bytes> OnlyResult() const;

 private:
  RecordBatch(sm4::Op op, std::vector<RecordItem> items);

  size_t OutputBytes(const RecordItem& item) const;
  void AddJob(const RecordItem& item, Bytes header, Bytes input,
              MutableBytes output);

  sm4::Op op_;
  std::vector<RecordItem> items_;
  std::string output_;
  // Each Job's derivation block and associated data.
  std::vector<uint8_t> scratch_;
  MutableBytes unused_scratch_;
};

}  // namespace sm4d

#endif  // SERVER_FORMAT_RECORD_H_
