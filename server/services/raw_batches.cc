#include "server/services/raw_batches.h"

#include <utility>

namespace sm4d {

RawBatch::RawBatch(std::vector<RawItem> items) : items_(std::move(items)) {
  for (const RawItem& item : items_) {
    if (!item.status.ok()) continue;
    output_bytes_ += item.cipher.OutputBytes(item.input.size());
  }
}

void RawBatch::Fill(std::optional<BufferPool::Buffer> buffer) {
  if (buffer) {
    output_buffer = &buffer_.emplace(*std::move(buffer));
    buffer_->MarkSecret(buffer_->bytes());
  } else {
    heap_.resize(output_bytes_);
  }
  MutableBytes room = buffer_ ? buffer_->bytes() : heap_;
  jobs.reserve(items_.size());
  for (const RawItem& item : items_) {
    if (item.status.ok()) jobs.push_back(item.cipher.MakeJob(item.input, room));
  }
}

BatchResults RawBatch::TakeResult() {
  BatchResults results;
  results.data.reserve(output_bytes_);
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

RawParameters::RawParameters(RawCipher borrowing)
    : cipher(std::move(borrowing)),
      iv(AsText(std::exchange(cipher.iv, {}))),
      aad(AsText(std::exchange(cipher.aad, {}))) {}

// CTR can start at any byte, so it runs on each fragment where that lies.
RawPiece::RawPiece(RawParameters parameters, const absl::Cord& input,
                   std::shared_ptr<void> until_filled)
    : Piece(parameters.cipher.direction, input,
            parameters.cipher.mode().can_seek ? kNoUnits : input.size(),
            parameters.cipher.OutputBytes(input.size())),
      parameters_(std::move(parameters)),
      input_bytes_(input.size()),
      until_filled_(std::move(until_filled)) {}

void RawPiece::MakeJobs(Reader input, MutableBytes output) {
  RawCipher cipher = parameters_.cipher;
  cipher.iv = AsBytes(parameters_.iv);
  cipher.aad = AsBytes(parameters_.aad);
  size_t left = input_bytes_;
  do {
    const Bytes part = cipher.mode().can_seek ? input.UpTo(left) : input(left);
    jobs.push_back(cipher.MakeJob(part, output));
    cipher.offset += part.size();
    left -= part.size();
  } while (left > 0);
  until_filled_.reset();
}

absl::StatusOr<size_t> RawPiece::Finish(MutableBytes /*output*/) {
  size_t size = 0;
  for (const sm4::Job& job : jobs) {
    SM4D_ASSIGN_OR_RETURN(const Bytes result, parameters_.cipher.ResultOf(job));
    size += result.size();
  }
  return size;
}

}  // namespace sm4d
