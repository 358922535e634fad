#include "server/format/object.h"

#include <algorithm>
#include <utility>

#include "common/format/primitives.h"
#include "server/format/unit_walker.h"

namespace sm4d {
namespace {

// With the zero byte that follows it.
constexpr std::string_view kLabel(
    "c2sp.org/chunked-encryption@v1+AEAD_SM4_GCM\0", 44);

ChunkNonce NonceOf(const ChunkKey& key, uint64_t index) {
  ChunkNonce nonce = key.base_nonce;
  for (size_t i = 0; i < sizeof(index); ++i) {
    nonce[nonce.size() - 1 - i] ^= index >> (8 * i);
  }
  return nonce;
}

}  // namespace

absl::Status DamagedHeaderError() {
  return Error(Code::kDataLoss,
               "the object's header is damaged: its data key does not open; "
               "use another copy");
}

absl::StatusOr<std::shared_ptr<HeaderWork>> HeaderWork::Sealing(KeyLease key) {
  ObjectSalt salt = {};
  SM4D_RETURN_IF_ERROR(FillRandom(salt));
  return Sealing(std::move(key), salt);
}

absl::StatusOr<std::shared_ptr<HeaderWork>> HeaderWork::Sealing(
    KeyLease key, const ObjectSalt& salt) {
  auto work = std::make_shared<HeaderWork>();
  work->header_.prefix = kObjectPrefix;
  work->header_.salt = salt;
  SM4D_ASSIGN_OR_RETURN(work->new_data_key_, RandomKey(sm4::kKeyBytes));
  SM4D_ASSIGN_OR_RETURN(
      work->batch_,
      RecordBatch::Sealing(RecordType::kDataKey, {{.key = std::move(key),
                                                   .input = work->new_data_key_,
                                                   .context = kObjectPrefix}}));
  return work;
}

std::shared_ptr<HeaderWork> HeaderWork::Opening(const ObjectHeader& header,
                                                KeyLease key) {
  auto work = std::make_shared<HeaderWork>();
  work->header_ = header;
  work->batch_ = RecordBatch::Opening({{.key = std::move(key),
                                        .input = work->header_.wrapped,
                                        .context = kObjectPrefix}});
  return work;
}

absl::StatusOr<std::shared_ptr<const ChunkKey>> HeaderWork::Finish(
    Bytes context) {
  const bool sealing = !new_data_key_.empty();
  if (batch_->jobs[0].result == sm4::Result::kAuthenticationFailed) {
    return DamagedHeaderError();
  }
  SM4D_ASSIGN_OR_RETURN(const Bytes result, batch_->OnlyResult());

  constexpr size_t kCommitmentOffset = sm4::kKeyBytes + sizeof(ChunkNonce);
  SM4D_ASSIGN_OR_RETURN(
      const SecretBytes derived,
      HkdfExpand(sealing ? Bytes(new_data_key_) : result,
                 {AsBytes(kLabel), header_.salt, context},
                 kCommitmentOffset + header_.commitment.size()));
  const Bytes commitment = Bytes(derived).subspan(kCommitmentOffset);
  if (sealing) {
    std::ranges::copy(result, header_.wrapped.begin());
    std::ranges::copy(commitment, header_.commitment.begin());
  } else if (!EqualInConstantTime(commitment, header_.commitment)) {
    return Error(Code::kInvalidArgument,
                 "the context is {}, or the object's header was changed; give "
                 "the context that it was encrypted with",
                 context.empty() ? "missing" : "wrong");
  }
  auto key = std::make_shared<ChunkKey>(
      ChunkKey{sm4::Key::Expanded(Bytes(derived).first<sm4::kKeyBytes>()), {}});
  std::copy_n(&derived[sm4::kKeyBytes], sizeof(ChunkNonce),
              key->base_nonce.begin());
  return key;
}

size_t ChunkRun::chunk_count() const {
  return input.size() / InputChunkBytes(direction) + (ends_object ? 1 : 0);
}

size_t ChunkRun::output_bytes() const {
  const size_t tags = chunk_count() * sm4::kTagBytes;
  return direction == Direction::kEncrypt ? input.size() + tags
                                          : input.size() - tags;
}

size_t ChunkRun::buffer_bytes() const {
  return output_bytes() +
         UnitWalker(input, InputChunkBytes(direction)).BytesToJoin();
}

sm4::Job ChunkJob(const ChunkKey& key, Direction direction, uint64_t index,
                  Bytes input, ChunkNonce& nonce, MutableBytes& room) {
  nonce = NonceOf(key, index);
  sm4::Job job = {.op = direction == Direction::kEncrypt ? sm4::Op::kGcmSeal
                                                         : sm4::Op::kGcmOpen,
                  .key = &key.key,
                  .iv = nonce,
                  .input = input};
  job.output = room.first(sm4::OutputSize(job));
  room = room.subspan(job.output.size());
  return job;
}

absl::Status CheckChunks(std::span<const sm4::Job> jobs, uint64_t first_index,
                         bool ends_object) {
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (jobs[i].result == sm4::Result::kOk) continue;
    if (jobs[i].result != sm4::Result::kAuthenticationFailed) {
      return Error(Code::kInternal, "{}", sm4::Describe(jobs[i].result));
    }
    const uint64_t index = first_index + i;
    const bool last = ends_object && i + 1 == jobs.size();
    return Error(Code::kDataLoss,
                 "the object {}: chunk {}, at byte {}, fails its check; use "
                 "another copy",
                 last ? "is truncated, extended or changed at its end"
                      : "was changed or damaged",
                 index, kObjectHeaderBytes + index * kSealedChunkBytes);
  }
  return absl::OkStatus();
}

ChunkBatch::ChunkBatch(std::shared_ptr<const ChunkKey> key, ChunkRun run,
                       BufferPool::Buffer buffer)
    : key_(std::move(key)),
      run_(std::move(run)),
      buffer_(std::move(buffer)),
      nonces_(run_.chunk_count()) {
  const bool encrypts = run_.direction == Direction::kEncrypt;
  MutableBytes output = buffer_.bytes().first(run_.output_bytes());
  MutableBytes joined = buffer_.bytes().subspan(output.size());
  buffer_.MarkSecret(encrypts ? joined : output);
  output_buffer = &buffer_;

  jobs.resize(nonces_.size());
  UnitWalker walker(run_.input, InputChunkBytes(run_.direction));
  for (size_t i = 0; i < jobs.size(); ++i) {
    jobs[i] = ChunkJob(*key_, run_.direction, run_.first_index + i,
                       walker.Take(joined), nonces_[i], output);
  }
}

absl::StatusOr<absl::Cord> ChunkBatch::TakeOutput() {
  SM4D_RETURN_IF_ERROR(CheckChunks(jobs, run_.first_index, run_.ends_object));
  return CordOwning(std::move(buffer_), run_.output_bytes());
}

}  // namespace sm4d
