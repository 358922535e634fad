#include "server/jobs/transform/passage.h"

#include <algorithm>
#include <vector>

#include "common/format/primitives.h"

namespace sm4d {

absl::Status FaultyOutputError() {
  return Error(
      Code::kInternal,
      "the new data did not decrypt to the old, so it was not written; "
      "check this machine's memory and processors");
}

absl::Status Passage::RunSteps(std::span<Passage* const> passages,
                               Workbench& bench,
                               std::initializer_list<Step> steps) {
  bench.StartRound();
  for (const Step step : steps) {
    for (Passage* passage : passages) {
      if (passage->result_.ok()) passage->result_ = (passage->*step)(bench);
    }
    SM4D_RETURN_IF_ERROR(bench.Run());
  }
  return absl::OkStatus();
}

size_t Passage::WholeBytesOf(std::span<Passage* const> passages) {
  size_t bytes = 0;
  for (const Passage* passage : passages) {
    bytes += passage->source_->whole_bytes();
  }
  return bytes;
}

absl::Status Passage::RunAll(std::span<Passage* const> passages,
                             Workbench& bench, const Pace& pace) {
  const size_t whole_bytes = WholeBytesOf(passages);
  if (whole_bytes == 0) return RunRounds(passages, bench, pace);
  // A rate limit is waited out first, so that nobody else waits for memory that
  // a sleeping worker holds.
  SM4D_RETURN_IF_ERROR(pace(whole_bytes));
  return RunWhole(passages, bench,
                  [&pace](uint64_t /*paid*/) { return pace(0); });
}

absl::Status Passage::RunWhole(std::span<Passage* const> passages,
                               Workbench& bench, const Pace& pace) {
  const auto buffer = bench.TakeWhole(WholeBytesOf(passages));
  if (buffer.ok()) {
    MutableBytes rest = buffer->bytes();
    for (Passage* passage : passages) {
      passage->whole_ = rest.first(passage->source_->whole_bytes());
      rest = rest.subspan(passage->whole_.size());
    }
    return RunRounds(passages, bench, pace);
  }
  if (!absl::IsResourceExhausted(buffer.status())) return buffer.status();
  // Only the last of a group can be large, and it must not fail the others.
  if (passages.size() > 1) {
    SM4D_RETURN_IF_ERROR(
        RunWhole(passages.first(passages.size() - 1), bench, pace));
    return RunWhole(passages.last(1), bench, pace);
  }
  passages[0]->result_ = Error(Code::kResourceExhausted,
                               "a GCM source is held whole, and limits.memory "
                               "must leave room for it: {}",
                               MessageOf(buffer.status()));
  return absl::OkStatus();
}

absl::Status Passage::RunRounds(std::span<Passage* const> passages,
                                Workbench& bench, const Pace& pace) {
  SM4D_RETURN_IF_ERROR(
      RunSteps(passages, bench,
               {&Passage::QueueHeaders, &Passage::FinishHeaders,
                &Passage::CheckHeader}));
  for (std::vector<Passage*> round;; round.clear()) {
    size_t room = bench.round_bytes();
    for (Passage* passage : passages) {
      if (room < kChunkBytes) break;
      if (!passage->result_.ok() || passage->piece_.is_last) continue;
      passage->allowance_ = room / kChunkBytes * kChunkBytes;
      room -= std::min<uint64_t>(passage->allowance_,
                                 passage->source_->most_bytes());
      round.push_back(passage);
    }
    if (round.empty()) return absl::OkStatus();
    SM4D_RETURN_IF_ERROR(pace(bench.round_bytes() - room));
    SM4D_RETURN_IF_ERROR(RunSteps(
        round, bench,
        {&Passage::Read, &Passage::Seal, &Passage::Reopen, &Passage::Write}));
  }
}

absl::Status Passage::QueueHeaders(Workbench& bench) {
  if (sealing_) {
    SM4D_ASSIGN_OR_RETURN(header_,
                          HeaderWork::Sealing(sealing_->key, sealing_->salt));
    bench.Add(header_->batch()->jobs);
  }
  return source_->Prepare(bench, whole_);
}

absl::Status Passage::FinishHeaders(Workbench& bench) {
  SM4D_RETURN_IF_ERROR(source_->Begin());
  if (!sealing_) return absl::OkStatus();
  SM4D_ASSIGN_OR_RETURN(auto key, header_->Finish(AsBytes(sealing_->context)));
  sealer_.emplace(Direction::kEncrypt, std::move(key));
  header_ = HeaderWork::Opening(header_->header(), sealing_->key);
  bench.Add(header_->batch()->jobs);
  return absl::OkStatus();
}

absl::Status Passage::CheckHeader(Workbench& /*bench*/) {
  if (!sealing_) return absl::OkStatus();
  auto key = header_->Finish(AsBytes(sealing_->context));
  if (!key.ok()) return FaultyOutputError();
  checker_.emplace(Direction::kDecrypt, *std::move(key));
  lead_ = header_->header().bytes();
  return absl::OkStatus();
}

absl::Status Passage::Read(Workbench& bench) {
  return source_->Queue(bench, allowance_);
}

absl::Status Passage::Seal(Workbench& bench) {
  SM4D_ASSIGN_OR_RETURN(piece_, source_->Take());
  output_ = piece_.bytes;
  plaintext_bytes_ += piece_.bytes.size();
  SM4D_RETURN_IF_ERROR(digests_.Add(piece_.bytes));
  if (piece_.is_last) SM4D_RETURN_IF_ERROR(digests_.Finish());
  if (sealing_) sealer_->Queue(bench, piece_.bytes, piece_.is_last, lead_);
  return absl::OkStatus();
}

absl::Status Passage::Reopen(Workbench& bench) {
  if (!sealing_) return absl::OkStatus();
  SM4D_ASSIGN_OR_RETURN(output_, sealer_->Take());
  checker_->Queue(bench, output_.subspan(lead_.size()), piece_.is_last);
  lead_ = {};
  return absl::OkStatus();
}

absl::Status Passage::Write(Workbench& /*bench*/) {
  if (sealing_) {
    const absl::StatusOr<Bytes> reopened = checker_->Take();
    if (!reopened.ok() || !EqualInConstantTime(*reopened, piece_.bytes)) {
      return FaultyOutputError();
    }
  }
  return draft_ == nullptr ? absl::OkStatus() : draft_->Append(output_);
}

}  // namespace sm4d
