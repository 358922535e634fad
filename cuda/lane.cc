#include "cuda/lane.h"

#include <algorithm>

#include "sm4/backend.h"
#include "sm4/compare.h"
#include "sm4/wipe.h"

namespace sm4::gpu {
namespace {

constexpr size_t kExtraBytesInLoad = 64 * Lane::kMaxJobs;
// Asking for a copy costs the host about as much as moving this much itself.
constexpr size_t kLeastDirectBytes = size_t{64} << 10;

// The device's buffers. Those of the second computation follow.
constexpr size_t kInput = 0;
constexpr size_t kOutput = 1;
constexpr size_t kBuffersEach = 2;

// For CBC and ECB, `from` and `size` are whole blocks.
Job PartOf(Job job, size_t from, size_t size) {
  if (job.op == Op::kCbcDecrypt && from != 0) {
    job.iv = job.input.subspan(from - kBlockBytes, kBlockBytes);
  }
  job.input = job.input.subspan(from, size);
  job.output = job.output.subspan(from, size);
  job.offset += from;
  return job;
}

}  // namespace

cudaError_t Lane::Init(const EngineOptions& options) {
  load_bytes_ = options.load_bytes;
  // With room for a tag and for alignment.
  capacity_ = std::max(load_bytes_, options.max_gcm_bytes) + 4 * kBlockBytes;
  checked_ = options.checked;
  pinned_ = options.pinned;
  backend_ = options.backend;
  SM4_GPU_TRY(CreateStream(stream_));
  // A waiting thread sleeps, and leaves its core to the CPU engine.
  SM4_GPU_TRY(
      CreateEvent(cudaEventBlockingSync | cudaEventDisableTiming, done_));
  SM4_GPU_TRY(text_.Init((checked_ ? 2 : 1) * kBuffersEach, capacity_));
  SM4_GPU_TRY(text_.Wipe(capacity_, stream_.get()));
  for (Side* side : {&in_, &out_}) {
    SM4_GPU_TRY(PinnedMemory::Create(capacity_, side->staging));
    side->copies.reserve(kMaxJobs);
  }
  pieces_.reserve(kMaxJobs);
  device_jobs_.reserve(kMaxJobs);
  uploads_.Reserve(2 * (kMaxJobs + 1));
  downloads_.Reserve(kMaxJobs);
  returns_.Reserve(kMaxJobs);
  return launcher_.Init({.kernel = options.kernel,
                         .max_jobs = kMaxJobs,
                         .max_iv_and_aad_bytes = kExtraBytesInLoad,
                         .backend = backend_},
                        {.checked = checked_});
}

std::optional<size_t> Lane::Add(Job& job, size_t from, bool direct_output) {
  const size_t used = RoundUp(std::max(in_.used, out_.used), kBlockBytes);
  if (pieces_.size() == kMaxJobs || used >= load_bytes_ ||
      extra_bytes_ + ExtraBytesOf(job) > kExtraBytesInLoad) {
    return std::nullopt;
  }
  Piece piece = {.result = &job.result, .job = job};
  // Text is placed so that its blocks of keystream are aligned.
  size_t skip = 0;
  if (CanBeCut(job.op)) {
    const size_t room = RoundUp(load_bytes_ - used, kBlockBytes);
    job.result = Result::kOk;
    piece.result = nullptr;
    piece.job = PartOf(job, from, std::min(job.input.size() - from, room));
    if (job.op == Op::kCtr) skip = piece.job.offset % kBlockBytes;
  } else if (used + job.input.size() + kTagBytes > capacity_) {
    return std::nullopt;
  }

  const auto place = [&](Side& side, std::span<const uint8_t> bytes,
                         bool direct, bool is_plaintext) {
    const size_t offset = RoundUp(side.used, kBlockBytes) + skip;
    side.used = offset + bytes.size();
    direct = direct && pinned_ != nullptr && pinned_->Contains(bytes);
    return Place{offset, bytes.size(),
                 direct ? const_cast<uint8_t*>(bytes.data()) : nullptr,
                 is_plaintext};
  };
  piece.in = place(in_, piece.job.input, true, !Decrypts(job.op));
  piece.out = place(out_, piece.job.output, direct_output, !Encrypts(job.op));
  extra_bytes_ += ExtraBytesOf(job);
  pieces_.push_back(piece);
  return from + piece.in.size;
}

// Pieces that are neighbours on the host too make one copy, and so do those
// that are staged. Short runs are staged even if they are pinned.
void Lane::PlanCopies(Side& side) {
  bool last_was_staged = false;
  for (size_t first = 0, end = 0; first < pieces_.size(); first = end) {
    const Place& start = pieces_[first].*side.place;
    size_t size = start.size;
    for (end = first + 1; start.direct && end < pieces_.size(); ++end) {
      const Place& next = pieces_[end].*side.place;
      if (next.direct != start.direct + size) break;
      if (next.offset != start.offset + size) break;
      size += next.size;
    }
    const bool staged = start.direct == nullptr || size < kLeastDirectBytes;
    for (size_t i = first; staged && i < end; ++i) {
      (pieces_[i].*side.place).direct = nullptr;
    }
    if (staged && last_was_staged) {
      side.copies.back().size = start.offset + size - side.copies.back().offset;
    } else {
      side.copies.push_back(
          {staged ? side.Staged(start) : start.direct, start.offset, size});
    }
    last_was_staged = staged;
  }
}

void Lane::Stage() {
  PlanCopies(in_);
  PlanCopies(out_);
  for (const Piece& piece : pieces_) {
    if (piece.in.direct == nullptr) {
      std::ranges::copy(piece.job.input, in_.Staged(piece.in));
    }
    Job& job = device_jobs_.emplace_back(piece.job);
    job.input = {text_[kInput] + piece.in.offset, piece.in.size};
    job.output = {text_[kOutput] + piece.out.offset, piece.out.size};
  }
  Distances distances;
  if (checked_) {
    distances.output = text_[kBuffersEach] - text_[0];
    // Tags vouch for an upload, so a load that only opens needs no second one.
    const bool only_opens = std::ranges::all_of(
        device_jobs_, [](const Job& job) { return job.op == Op::kGcmOpen; });
    distances.input = only_opens ? 0 : distances.output;
  }
  // Add has kept to the launcher's limits.
  if (!launcher_.Load(device_jobs_, distances)) std::terminate();
  ListCopies(distances);
}

void Lane::ListCopies(Distances distances) {
  launcher_.ListUploads(uploads_);
  for (const auto& [host, offset, size] : in_.copies) {
    uint8_t* const device = text_[kInput] + offset;
    uploads_.Add(device, host, size);
    if (distances.input != 0) {
      uploads_.Add(device + distances.input, host, size);
    }
  }
  for (const auto& [host, offset, size] : out_.copies) {
    downloads_.Add(host, text_[kOutput] + offset, size);
    returns_.Add(text_[kOutput] + offset, host, size);
  }
}

// What lies between the outputs is compared too. It has been wiped.
cudaError_t Lane::Execute() {
  cudaStream_t stream = stream_.get();
  SM4_GPU_TRY(uploads_.Enqueue(stream));
  SM4_GPU_TRY(launcher_.EnqueueKernels(stream));
  SM4_GPU_TRY(downloads_.Enqueue(stream));
  if (checked_) {
    SM4_GPU_TRY(returns_.Enqueue(stream));
    SM4_GPU_TRY(launcher_.EnqueueCompare(
        text_[kOutput], text_[kBuffersEach + kOutput], out_.used, stream));
  }
  SM4_GPU_TRY(launcher_.EnqueueReport(stream));
  SM4_GPU_TRY(WipeDevice());
  SM4_GPU_TRY(cudaEventRecord(done_.get(), stream));
  return cudaEventSynchronize(done_.get());
}

std::optional<Fault> Lane::Deliver(bool on_cpu_too) {
  if (!launcher_.Collect(device_jobs_)) return Fault{Fault::Kind::kFailedCheck};
  for (size_t i = 0; i < pieces_.size(); ++i) {
    const Piece& piece = pieces_[i];
    const Result result = device_jobs_[i].result;
    if (piece.out.direct == nullptr) {
      std::copy_n(out_.Staged(piece.out), piece.out.size,
                  piece.job.output.data());
    }
    if ((on_cpu_too || result != Result::kOk) &&
        !AgreesWithCpu(piece, result)) {
      return Fault{Fault::Kind::kMismatch};
    }
    if (piece.result != nullptr) *piece.result = result;
  }
  return std::nullopt;
}

// The staged output has been delivered, so the CPU's can take its place.
bool Lane::AgreesWithCpu(const Piece& piece, Result result) {
  Job job = piece.job;
  job.output = {out_.Staged(piece.out), piece.out.size};
  Run(*backend_, {&job, 1});
  const bool same = EqualInConstantTime(job.output, piece.job.output);
  Wipe(job.output.data(), job.output.size());
  return same && job.result == result;
}

void Lane::Clear() {
  launcher_.WipeHost();
  for (Side* side : {&in_, &out_}) {
    for (const Piece& piece : pieces_) {
      const Place& place = piece.*side->place;
      if (place.is_plaintext && place.direct == nullptr) {
        Wipe(side->Staged(place), place.size);
      }
    }
    side->used = 0;
    side->copies.clear();
  }
  pieces_.clear();
  device_jobs_.clear();
  extra_bytes_ = 0;
  for (CopyList* list : {&uploads_, &downloads_, &returns_}) list->Clear();
}

void Lane::Scrub() {
  launcher_.WipeDevice(stream_.get());
  WipeDevice();
  cudaStreamSynchronize(stream_.get());
}

cudaError_t Lane::WipeDevice() {
  return text_.Wipe(std::max(in_.used, out_.used), stream_.get());
}

}  // namespace sm4::gpu
