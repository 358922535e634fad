#include "server/format/record.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "server/format/primitives.h"

namespace sm4d {
namespace {

constexpr std::array<uint8_t, 4> kDerivationLabel = {0x00, 0x01, 0x58, 0x00};
constexpr size_t kSaltBytes = kRecordNonceOffset - kRecordSaltOffset;
constexpr size_t kRandomBytes = kRecordHeaderBytes - kRecordSaltOffset;

absl::Status StatusOf(const sm4::Job& job) {
  if (job.result == sm4::Result::kOk) return absl::OkStatus();
  if (job.result == sm4::Result::kAuthenticationFailed) {
    return Error(Code::kInvalidArgument,
                 "the record does not open: the context is wrong, or the "
                 "record was changed");
  }
  return Error(Code::kInternal, "{}", sm4::Describe(job.result));
}

}  // namespace

RecordBatch::RecordBatch(sm4::Op op, std::vector<RecordItem> items)
    : op_(op), items_(std::move(items)) {
  size_t output_bytes = 0;
  size_t scratch_bytes = 0;
  for (const RecordItem& item : items_) {
    if (!item.status.ok()) continue;
    output_bytes += OutputBytes(item);
    scratch_bytes += sm4::kBlockBytes + kRecordSaltOffset + item.context.size();
  }
  // Too long to lie within the string itself, where a move would leave a copy.
  output_.reserve(std::max(output_bytes, sizeof(std::string)));
  output_.resize(output_bytes);
  scratch_.resize(scratch_bytes);
  unused_scratch_ = scratch_;
  jobs.reserve(items_.size());
}

RecordBatch::~RecordBatch() { sm4::Wipe(output_.data(), output_.size()); }

size_t RecordBatch::OutputBytes(const RecordItem& item) const {
  return op_ == sm4::Op::kDerivedGcmSeal ? item.input.size() + kRecordOverhead
                                         : item.input.size() - kRecordOverhead;
}

void RecordBatch::AddJob(const RecordItem& item, Bytes header, Bytes input,
                         MutableBytes output) {
  const auto join = [this](Bytes first, Bytes second) {
    const MutableBytes joined =
        unused_scratch_.first(first.size() + second.size());
    unused_scratch_ = unused_scratch_.subspan(joined.size());
    std::ranges::copy(second, std::ranges::copy(first, joined.begin()).out);
    return joined;
  };
  jobs.push_back(
      {.op = op_,
       .key = &item.key->key,
       .iv = header.subspan(kRecordNonceOffset),
       .aad = join(header.first(kRecordSaltOffset), item.context),
       .input = input,
       .output = output,
       .derivation = join(kDerivationLabel,
                          header.subspan(kRecordSaltOffset, kSaltBytes))});
}

absl::StatusOr<std::shared_ptr<RecordBatch>> RecordBatch::Sealing(
    RecordType type, std::vector<RecordItem> items) {
  std::vector<uint8_t> random(items.size() * kRandomBytes);
  SM4D_RETURN_IF_ERROR(FillRandom(random));
  const uint8_t* next_random = random.data();

  std::shared_ptr<RecordBatch> batch(
      new RecordBatch(sm4::Op::kDerivedGcmSeal, std::move(items)));
  MutableBytes rest = AsMutableBytes(batch->output_);
  for (const RecordItem& item : batch->items_) {
    if (!item.status.ok()) continue;
    const MutableBytes record = rest.first(batch->OutputBytes(item));
    rest = rest.subspan(record.size());
    record[0] = static_cast<uint8_t>(type);
    std::ranges::copy(item.key->id, &record[1]);
    std::copy_n(next_random, kRandomBytes, &record[kRecordSaltOffset]);
    next_random += kRandomBytes;
    batch->AddJob(item, record.first(kRecordHeaderBytes), item.input,
                  record.subspan(kRecordHeaderBytes));
  }
  return batch;
}

std::shared_ptr<RecordBatch> RecordBatch::Opening(
    std::vector<RecordItem> items) {
  std::shared_ptr<RecordBatch> batch(
      new RecordBatch(sm4::Op::kDerivedGcmOpen, std::move(items)));
  MutableBytes rest = AsMutableBytes(batch->output_);
  for (const RecordItem& item : batch->items_) {
    if (!item.status.ok()) continue;
    const size_t size = batch->OutputBytes(item);
    batch->AddJob(item, item.input.first(kRecordHeaderBytes),
                  item.input.subspan(kRecordHeaderBytes), rest.first(size));
    rest = rest.subspan(size);
  }
  return batch;
}

// The outputs of failed Jobs are squeezed out.
BatchResults RecordBatch::TakeResults() {
  BatchResults results;
  results.lengths.reserve(items_.size());
  results.statuses.reserve(items_.size());
  auto job = jobs.begin();
  size_t read = 0;
  size_t kept = 0;
  for (RecordItem& item : items_) {
    const size_t size = item.status.ok() ? OutputBytes(item) : 0;
    if (item.status.ok()) item.status = StatusOf(*job++);
    const size_t length = item.status.ok() ? size : 0;
    if (kept != read) std::memmove(&output_[kept], &output_[read], length);
    read += size;
    kept += length;
    results.lengths.push_back(length);
    results.statuses.push_back(std::move(item.status));
  }
  sm4::Wipe(&output_[kept], read - kept);
  output_.resize(kept);
  results.data = std::exchange(output_, {});
  return results;
}

absl::StatusOr<Bytes> RecordBatch::OnlyResult() const {
  SM4D_RETURN_IF_ERROR(items_[0].status);
  SM4D_RETURN_IF_ERROR(StatusOf(jobs[0]));
  return AsBytes(output_);
}

}  // namespace sm4d
