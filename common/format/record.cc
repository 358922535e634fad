#include "common/format/record.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/format/primitives.h"

namespace sm4d {
namespace {

using Label = std::array<uint8_t, 4>;
constexpr Label kRecordLabel = {0x00, 0x01, 0x58, 0x00};
// Clients are given these subkeys, so they must be those of no other type.
constexpr Label kLeasedLabel = {0x00, 0x01, 0x4C, 0x00};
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

absl::StatusOr<SecretBytes> LeasedSubkey(const sm4::Backend& backend,
                                         const sm4::Key& key, Bytes head) {
  std::array<uint8_t, sm4::kBlockBytes> derivation = {};
  std::ranges::copy(head.subspan(kRecordSaltOffset, kSaltBytes),
                    std::ranges::copy(kLeasedLabel, derivation.begin()).out);
  SecretBytes subkey(sm4::kKeyBytes);
  sm4::Job job = {
      .op = sm4::Op::kCmac, .key = &key, .input = derivation, .output = subkey};
  sm4::Run(backend, {&job, 1});
  SM4D_RETURN_IF_ERROR(StatusOf(job));
  return subkey;
}

RecordJobs::RecordJobs(sm4::Op op, std::vector<RecordItem> items)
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
  jobs_.reserve(items_.size());
}

RecordJobs::~RecordJobs() { sm4::Wipe(output_.data(), output_.size()); }

size_t RecordJobs::OutputBytes(const RecordItem& item) const {
  const size_t overhead =
      item.key->is_siv ? kSivRecordOverhead : kRecordOverhead;
  return op_ == sm4::Op::kDerivedGcmSeal ? item.input.size() + overhead
                                         : item.input.size() - overhead;
}

void RecordJobs::AddSivJob(const RecordItem& item, Bytes header, Bytes input,
                           MutableBytes output) {
  const MutableBytes aad =
      unused_scratch_.first(header.size() + item.context.size());
  unused_scratch_ = unused_scratch_.subspan(aad.size());
  std::ranges::copy(item.context, std::ranges::copy(header, aad.begin()).out);
  jobs_.push_back(
      {.op = op_ == sm4::Op::kDerivedGcmSeal ? sm4::Op::kSivSeal
                                             : sm4::Op::kSivOpen,
       .key = &item.key->key,
       .aad = aad,
       .input = input,
       .output = output,
       .tweak_key = item.key->tweak_key ? &*item.key->tweak_key : nullptr});
}

void RecordJobs::AddJob(const RecordItem& item, Bytes header, Bytes input,
                        MutableBytes output) {
  const MutableBytes derivation = unused_scratch_.first(sm4::kBlockBytes);
  const MutableBytes aad = unused_scratch_.subspan(
      sm4::kBlockBytes, kRecordSaltOffset + item.context.size());
  unused_scratch_ = unused_scratch_.subspan(derivation.size() + aad.size());
  // With sizes that are constants, these three are not calls.
  const Label& label =
      header[0] == kLeasedRecordType ? kLeasedLabel : kRecordLabel;
  std::memcpy(&derivation[0], label.data(), label.size());
  std::memcpy(&derivation[label.size()], &header[kRecordSaltOffset],
              kSaltBytes);
  std::memcpy(&aad[0], &header[0], kRecordSaltOffset);
  std::ranges::copy(item.context, aad.begin() + kRecordSaltOffset);

  sm4::Job& job = jobs_.emplace_back();
  job.op = op_;
  job.key = &item.key->key;
  job.iv = header.subspan(kRecordNonceOffset);
  job.aad = aad;
  job.input = input;
  job.output = output;
  job.derivation = derivation;
}

absl::StatusOr<RecordJobs> RecordJobs::Sealing(RecordType type,
                                               std::vector<RecordItem> items) {
  std::vector<uint8_t> random(items.size() * kRandomBytes);
  SM4D_RETURN_IF_ERROR(FillRandom(random));
  return Sealing(type, std::move(items), random);
}

RecordJobs RecordJobs::Sealing(RecordType type, std::vector<RecordItem> items,
                               Bytes random) {
  const uint8_t* next_random = random.data();
  RecordJobs records(sm4::Op::kDerivedGcmSeal, std::move(items));
  MutableBytes rest = AsMutableBytes(records.output_);
  for (const RecordItem& item : records.items_) {
    if (!item.status.ok()) continue;
    const MutableBytes record = rest.first(records.OutputBytes(item));
    rest = rest.subspan(record.size());
    record[0] = static_cast<uint8_t>(type);
    std::memcpy(&record[1], item.key->id.data(), sizeof(KeyId));
    if (item.key->is_siv) {
      record[0] = static_cast<uint8_t>(RecordType::kDeterministic);
      records.AddSivJob(item, record.first(kRecordSaltOffset), item.input,
                        record.subspan(kRecordSaltOffset));
      continue;
    }
    std::memcpy(&record[kRecordSaltOffset], next_random, kRandomBytes);
    next_random += kRandomBytes;
    records.AddJob(item, record.first(kRecordHeaderBytes), item.input,
                   record.subspan(kRecordHeaderBytes));
  }
  return records;
}

RecordJobs RecordJobs::Opening(std::vector<RecordItem> items) {
  for (RecordItem& item : items) {
    if (item.status.ok() && item.key->is_siv != (RecordType{item.input[0]} ==
                                                 RecordType::kDeterministic)) {
      item.status = StatusOf({.result = sm4::Result::kAuthenticationFailed});
    }
  }
  RecordJobs records(sm4::Op::kDerivedGcmOpen, std::move(items));
  MutableBytes rest = AsMutableBytes(records.output_);
  for (const RecordItem& item : records.items_) {
    if (!item.status.ok()) continue;
    const size_t size = records.OutputBytes(item);
    if (item.key->is_siv) {
      records.AddSivJob(item, item.input.first(kRecordSaltOffset),
                        item.input.subspan(kRecordSaltOffset),
                        rest.first(size));
    } else {
      records.AddJob(item, item.input.first(kRecordHeaderBytes),
                     item.input.subspan(kRecordHeaderBytes), rest.first(size));
    }
    rest = rest.subspan(size);
  }
  return records;
}

// The outputs of failed Jobs are squeezed out.
BatchResults RecordJobs::TakeResults() {
  BatchResults results;
  results.lengths.resize(items_.size());
  results.statuses.resize(items_.size());
  auto job = jobs_.begin();
  size_t read = 0;
  size_t kept = 0;
  for (size_t i = 0; i < items_.size(); ++i) {
    RecordItem& item = items_[i];
    const size_t size = item.status.ok() ? OutputBytes(item) : 0;
    if (item.status.ok() && (job++)->result != sm4::Result::kOk) {
      item.status = StatusOf(job[-1]);
    }
    const size_t length = item.status.ok() ? size : 0;
    if (kept != read) std::memmove(&output_[kept], &output_[read], length);
    read += size;
    kept += length;
    results.lengths[i] = length;
    if (!item.status.ok()) results.statuses[i] = std::move(item.status);
  }
  sm4::Wipe(&output_[kept], read - kept);
  output_.resize(kept);
  results.data = std::exchange(output_, {});
  return results;
}

absl::StatusOr<Bytes> RecordJobs::OnlyResult() const {
  SM4D_RETURN_IF_ERROR(items_[0].status);
  SM4D_RETURN_IF_ERROR(StatusOf(jobs_[0]));
  return AsBytes(output_);
}

}  // namespace sm4d
