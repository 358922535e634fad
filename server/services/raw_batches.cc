#include "server/services/raw_batches.h"

#include <utility>

namespace sm4d {
namespace {

absl::Status AppendResult(const RawItem& item, const sm4::Job& job,
                          std::string& data) {
  const RawCipher& cipher = item.cipher;
  SM4D_RETURN_IF_ERROR(cipher.CheckIsOneValue(job.output, item.line_bytes));
  SM4D_ASSIGN_OR_RETURN(const Bytes result, cipher.ResultOf(job));
  const std::string_view prefix =
      cipher.encrypts() && cipher.format.iv_prefix ? AsText(cipher.iv) : "";
  if (cipher.encrypts() && IsText(cipher.format.encoding)) {
    data += CiphertextEncoder(cipher.format.encoding)
                .Add(std::string(prefix).append(AsText(result)), true);
  } else {
    data.append(prefix).append(AsText(result));
  }
  return absl::OkStatus();
}

// CTR can start at any byte, so it runs on each fragment where that lies.
bool RunsOnFragments(const RawCipher& cipher) {
  return cipher.mode().can_seek && !cipher.is_padded();
}

RawCipher CipherOfPiece(const RawParameters& parameters) {
  const RawCipher cipher = parameters.Borrowed();
  return parameters.is_early ? cipher.ForEarlyPart() : cipher;
}

}  // namespace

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
    const size_t before = results.data.size();
    results.statuses.push_back(item.status.ok()
                                   ? AppendResult(item, *job++, results.data)
                                   : item.status);
    results.lengths.push_back(results.data.size() - before);
  }
  return results;
}

RawParameters::RawParameters(RawCipher borrowing)
    : cipher(std::move(borrowing)),
      iv(AsText(std::exchange(cipher.iv, {}))),
      aad(AsText(std::exchange(cipher.aad, {}))) {}

RawCipher RawParameters::Borrowed() const {
  RawCipher borrowing = cipher;
  borrowing.iv = AsBytes(iv);
  borrowing.aad = AsBytes(aad);
  return borrowing;
}

RawPiece::RawPiece(RawParameters parameters, const absl::Cord& input,
                   std::shared_ptr<void> until_filled)
    : Piece(parameters.cipher.direction, input,
            RunsOnFragments(CipherOfPiece(parameters)) || input.empty()
                ? kNoUnits
                : input.size(),
            CipherOfPiece(parameters).OutputBytes(input.size())),
      parameters_(std::move(parameters)),
      cipher_(CipherOfPiece(parameters_)),
      input_bytes_(input.size()),
      until_filled_(std::move(until_filled)) {}

void RawPiece::MakeJobs(Reader input, MutableBytes output) {
  // Plaintext is padded where its ciphertext will be.
  if (cipher_.encrypts() && cipher_.is_padded()) {
    output_buffer->MarkSecret(output_buffer->bytes());
  }
  RawCipher cipher = cipher_;
  size_t left = input_bytes_;
  do {
    const Bytes part = RunsOnFragments(cipher) ? input.UpTo(left) : input(left);
    jobs.push_back(cipher.MakeJob(part, output));
    cipher.offset += part.size();
    left -= part.size();
  } while (left > 0);
  until_filled_.reset();
}

absl::StatusOr<size_t> RawPiece::Finish(MutableBytes output) {
  SM4D_RETURN_IF_ERROR(
      parameters_.Borrowed().CheckIsOneValue(output, parameters_.line_bytes));
  size_t size = 0;
  for (const sm4::Job& job : jobs) {
    SM4D_ASSIGN_OR_RETURN(const Bytes result, cipher_.ResultOf(job));
    size += result.size();
  }
  if (parameters_.next_iv != nullptr) {
    *parameters_.next_iv = RawCipher::NextIv(jobs.back());
  }
  return size;
}

}  // namespace sm4d
