#include "server/services/piece.h"

#include <algorithm>
#include <utility>

namespace sm4d {

Bytes Piece::Reader::UpTo(size_t size) {
  if (fragment_.empty() && size > 0) {
    fragment_ = AsBytes({next_->data(), next_->size()});
    ++next_;
  }
  const Bytes taken = fragment_.first(std::min(size, fragment_.size()));
  fragment_ = fragment_.subspan(taken.size());
  return taken;
}

Bytes Piece::Reader::operator()(size_t size) {
  const Bytes start = UpTo(size);
  if (start.size() == size) return start;
  const MutableBytes joined = room_.first(size);
  room_ = room_.subspan(size);
  auto end = std::ranges::copy(start, joined.begin()).out;
  while (end != joined.end()) {
    end = std::ranges::copy(UpTo(joined.end() - end), end).out;
  }
  return joined;
}

Piece::Piece(Direction direction, absl::Cord input, size_t unit_bytes,
             size_t output_bytes)
    : direction_(direction),
      input_(std::move(input)),
      output_bytes_(output_bytes) {
  if (unit_bytes == kNoUnits) return;
  size_t end = 0;
  size_t joined_up_to = 0;
  for (const auto fragment : input_.Chunks()) {
    end += fragment.size();
    const size_t start = end - end % unit_bytes;
    if (end == start || end == input_.size() || end < joined_up_to) continue;
    joined_up_to = std::min(start + unit_bytes, input_.size());
    joined_bytes_ += joined_up_to - start;
  }
}

void Piece::Fill(BufferPool::Buffer buffer) {
  output_buffer = &buffer_.emplace(std::move(buffer));
  const MutableBytes output = buffer_->bytes().first(output_bytes_);
  const MutableBytes joined = buffer_->bytes().subspan(output_bytes_);
  buffer_->MarkSecret(direction_ == Direction::kEncrypt ? joined : output);
  MakeJobs(Reader(input_, joined), output);
  if (joined_bytes_ == input_.size()) input_.Clear();
}

absl::StatusOr<absl::Cord> Piece::TakeResult() {
  const MutableBytes output = output_buffer->bytes().first(output_bytes_);
  SM4D_ASSIGN_OR_RETURN(const size_t size, Finish(output));
  // The buffer goes back once nothing shares the Cord.
  const std::string_view text = AsText(output).substr(0, size);
  return absl::MakeCordFromExternal({text.data(), text.size()},
                                    [owner = std::move(buffer_)] {});
}

void ChunkPiece::MakeJobs(Reader input, MutableBytes output) {
  chunks_.Fill(*key_, run_, input, InTurn(output));
  jobs.assign(chunks_.jobs().begin(), chunks_.jobs().end());
}

absl::StatusOr<size_t> ChunkPiece::Finish(MutableBytes output) {
  std::ranges::copy(jobs, chunks_.jobs().begin());
  SM4D_RETURN_IF_ERROR(CheckChunks(chunks_));
  return output.size();
}

void SectorPiece::MakeJobs(Reader input, MutableBytes output) {
  sectors_.Fill(run_, input, output);
  jobs.swap(sectors_.jobs());
}

absl::StatusOr<size_t> SectorPiece::Finish(MutableBytes output) {
  jobs.swap(sectors_.jobs());
  SM4D_RETURN_IF_ERROR(sectors_.Finish(output));
  return output.size();
}

}  // namespace sm4d
