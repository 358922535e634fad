#include "server/format/raw.h"

#include <algorithm>
#include <utility>

namespace sm4d {
namespace {

// CTR can start at any byte, so it runs on each fragment where that lies.
bool NeedsJoining(const RawRun& run) {
  return run.cipher.key.purpose != Purpose::kCtr && !run.input.TryFlat();
}

}  // namespace

size_t RawBatch::BufferBytes(std::span<const RawItem> items) {
  size_t bytes = 0;
  for (const RawItem& item : items) {
    if (item.status.ok()) bytes += item.cipher.OutputBytes(item.input.size());
  }
  return bytes;
}

RawBatch::RawBatch(std::vector<RawItem> items,
                   std::optional<BufferPool::Buffer> buffer)
    : items_(std::move(items)),
      buffer_(std::move(buffer)),
      heap_(buffer_ ? 0 : BufferBytes(items_)) {
  MutableBytes room = buffer_ ? buffer_->bytes() : heap_;
  if (buffer_) {
    buffer_->MarkSecret(room);
    output_buffer = &*buffer_;
  }
  jobs.reserve(items_.size());
  for (const RawItem& item : items_) {
    if (item.status.ok()) jobs.push_back(item.cipher.MakeJob(item.input, room));
  }
}

BatchResults RawBatch::TakeResults() {
  BatchResults results;
  results.data.reserve(BufferBytes(items_));
  results.lengths.reserve(items_.size());
  results.statuses.reserve(items_.size());
  auto job = jobs.begin();
  for (const RawItem& item : items_) {
    const absl::StatusOr<Bytes> result =
        item.status.ok() ? item.cipher.ResultOf(*job++) : item.status;
    const Bytes output = result.value_or(Bytes());
    results.data.append(AsText(output));
    results.lengths.push_back(output.size());
    results.statuses.push_back(result.status());
  }
  return results;
}

size_t RawRun::buffer_bytes() const {
  return cipher.OutputBytes(input.size()) +
         (NeedsJoining(*this) ? input.size() : 0);
}

RawPiece::RawPiece(RawRun run, BufferPool::Buffer buffer)
    : run_(std::move(run)), buffer_(std::move(buffer)) {
  RawCipher cipher = run_.cipher;
  cipher.iv = AsBytes(run_.iv);
  cipher.aad = AsBytes(run_.aad);
  MutableBytes room =
      buffer_.bytes().first(cipher.OutputBytes(run_.input.size()));
  const MutableBytes joined = buffer_.bytes().subspan(room.size());
  buffer_.MarkSecret(cipher.direction == Direction::kEncrypt ? joined : room);
  output_buffer = &buffer_;

  if (NeedsJoining(run_)) {
    uint8_t* next = joined.data();
    for (const auto fragment : run_.input.Chunks()) {
      next =
          std::ranges::copy(AsBytes({fragment.data(), fragment.size()}), next)
              .out;
    }
    run_.input.Clear();
    jobs.push_back(cipher.MakeJob(joined, room));
  } else if (run_.input.empty()) {
    jobs.push_back(cipher.MakeJob({}, room));
  } else {
    for (const auto fragment : run_.input.Chunks()) {
      jobs.push_back(
          cipher.MakeJob(AsBytes({fragment.data(), fragment.size()}), room));
      cipher.offset += fragment.size();
    }
  }
}

absl::StatusOr<absl::Cord> RawPiece::TakeOutput() {
  size_t size = 0;
  for (const sm4::Job& job : jobs) {
    SM4D_ASSIGN_OR_RETURN(const Bytes output, run_.cipher.ResultOf(job));
    size += output.size();
  }
  return CordOwning(std::move(buffer_), size);
}

}  // namespace sm4d
