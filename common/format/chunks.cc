#include "common/format/chunks.h"

namespace sm4d {

ChunkKey::ChunkKey(std::span<const uint8_t, sm4::kKeyBytes> key,
                   std::span<const uint8_t, sm4::kGcmNonceBytes> base_nonce)
    : key(sm4::Key::Expanded(key)) {
  std::ranges::copy(base_nonce, this->base_nonce.begin());
}

ChunkRun ChunkRun::Covering(uint64_t object_bytes, uint64_t offset,
                            uint64_t size) {
  const uint64_t first = offset / kChunkBytes;
  const uint64_t last = (object_bytes - kObjectHeaderBytes) / kSealedChunkBytes;
  const uint64_t end = (offset + size + kChunkBytes - 1) / kChunkBytes;
  const bool ends_object =
      OffsetOfChunk(end) + sm4::kTagBytes >= object_bytes || end > last;
  return {
      Direction::kDecrypt, first,
      (ends_object ? object_bytes : OffsetOfChunk(end)) - OffsetOfChunk(first),
      ends_object};
}

std::optional<std::string> ChunkRun::Flaw() const {
  const size_t rest = input_bytes % InputChunkBytes(direction);
  if (first_index > kMaxChunks || chunk_count() > kMaxChunks - first_index) {
    return "an object holds less than 4 PiB; split the input";
  }
  if (!ends_object && rest != 0) return "only an object's last chunk is short";
  if (ends_object && direction == Direction::kDecrypt &&
      rest < sm4::kTagBytes) {
    return "the object is truncated or extended: it ends at byte " +
           std::to_string(OffsetOfChunk(first_index) + input_bytes) +
           " without a final chunk; use a complete copy";
  }
  return std::nullopt;
}

size_t ChunkRun::chunk_count() const {
  return input_bytes / InputChunkBytes(direction) + (ends_object ? 1 : 0);
}

size_t ChunkRun::output_bytes() const {
  const size_t tags = chunk_count() * sm4::kTagBytes;
  return direction == Direction::kEncrypt ? input_bytes + tags
                                          : input_bytes - tags;
}

void ChunkJobs::Start(const ChunkKey& key, const ChunkRun& run) {
  run_ = run;
  nonces_.assign(run.chunk_count(), key.base_nonce);
  jobs_.assign(nonces_.size(),
               {.op = run.direction == Direction::kEncrypt ? sm4::Op::kGcmSeal
                                                           : sm4::Op::kGcmOpen,
                .key = &key.key});
  for (size_t i = 0; i < jobs_.size(); ++i) {
    const uint64_t index = run.first_index + i;
    for (size_t byte = 0; byte < sizeof(index); ++byte) {
      nonces_[i].rbegin()[byte] ^= index >> (8 * byte);
    }
    jobs_[i].iv = nonces_[i];
  }
}

void ChunkJobs::Fill(const ChunkKey& key, const ChunkRun& run, Bytes input,
                     MutableBytes output) {
  Fill(key, run, InTurn(input), InTurn(output));
}

std::optional<std::string> ChunkJobs::Failure() const {
  for (size_t i = 0; i < jobs_.size(); ++i) {
    const sm4::Result result = jobs_[i].result;
    if (result == sm4::Result::kOk) continue;
    if (result != sm4::Result::kAuthenticationFailed) {
      return std::string(sm4::Describe(result));
    }
    const uint64_t index = run_.first_index + i;
    const bool is_last = run_.ends_object && i + 1 == jobs_.size();
    return std::string(
               is_last
                   ? "the object is truncated, extended or changed at its end"
                   : "the object was changed or damaged") +
           ": chunk " + std::to_string(index) + ", at byte " +
           std::to_string(OffsetOfChunk(index)) +
           ", fails its check; use another copy";
  }
  return std::nullopt;
}

}  // namespace sm4d
