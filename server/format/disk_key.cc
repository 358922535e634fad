#include "server/format/disk_key.h"

#include <algorithm>
#include <utility>

namespace sm4d {

absl::StatusOr<std::shared_ptr<DiskKeyWork>> DiskKeyWork::Wrapping(
    const DiskHeader& header, Bytes disk_key, KeyLease key) {
  auto work = std::make_shared<DiskKeyWork>();
  work->header_ = header;
  work->key_to_wrap_.assign(disk_key.begin(), disk_key.end());
  SM4D_ASSIGN_OR_RETURN(
      work->batch_,
      RecordBatch::Sealing(RecordType::kDiskKey,
                           {{.key = std::move(key),
                             .input = work->key_to_wrap_,
                             .context = work->header_.description()}}));
  return work;
}

std::shared_ptr<DiskKeyWork> DiskKeyWork::Unwrapping(const DiskHeader& header,
                                                     KeyLease key) {
  auto work = std::make_shared<DiskKeyWork>();
  work->header_ = header;
  work->batch_ =
      RecordBatch::Opening({{.key = std::move(key),
                             .input = work->header_.wrapped,
                             .context = work->header_.description()}});
  return work;
}

absl::StatusOr<DiskHeader> DiskKeyWork::NewHeader() const {
  SM4D_ASSIGN_OR_RETURN(const Bytes wrapped, batch_->OnlyResult());
  DiskHeader header = header_;
  std::ranges::copy(wrapped, header.wrapped.begin());
  return header;
}

absl::StatusOr<Bytes> DiskKeyWork::DiskKey() const {
  if (!key_to_wrap_.empty()) return Bytes(key_to_wrap_);
  if (batch_->jobs[0].result == sm4::Result::kAuthenticationFailed) {
    return Error(Code::kDataLoss,
                 "the disk's header is damaged: its key does not open; restore "
                 "it from a backup");
  }
  return batch_->OnlyResult();
}

}  // namespace sm4d
