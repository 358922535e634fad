#include "cpu/modes/counter_stream.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "cpu/modes/gcm_blocks.h"

namespace sm4 {
namespace {

// A kernel's counter wraps, so this is the block before.
constexpr uint32_t kOneBack = UINT32_MAX;

void AddBytes(const uint8_t* keystream, Bytes in, uint8_t* out) {
  size_t i = 0;
  for (; i + 16 <= in.size(); i += 16) {
    Write(Read<BlockVector>(&in[i]) ^ Read<BlockVector>(keystream + i),
          out + i);
  }
  for (; i < in.size(); ++i) out[i] = in[i] ^ keystream[i];
}

}  // namespace

CounterStream::~CounterStream() {
  Wipe(&small_, sizeof(small_));
  Wipe(keystream_, written_blocks_ * sizeof(Block));
}

void CounterStream::StartCtr(const Block& counter, uint64_t offset) {
  hashed_.reset();
  small_.first_counter = BlockOf(NumberOf(counter) + offset / 16);
  position_ = offset % 16;
  next_ = end_ = 0;
}

void CounterStream::StartGcm(Cipher& cipher, Hashed hashed, Bytes iv) {
  hashed_ = hashed;
  small_.first_counter = AdvanceCounter(TagCounter(cipher, iv), 1);
  small_.hash = {};
  has_tag_mask_ = false;
  aad_bytes_ = position_ = next_ = end_ = gathered_bytes_ = 0;
}

void CounterStream::Authenticate(Cipher& cipher, Bytes aad) {
  aad_bytes_ += aad.size();
  Hash(cipher, aad);
}

void CounterStream::Update(Cipher& cipher, Bytes in, uint8_t* out) {
  if (hashed_ && position_ == 0) PadHashed();
  while (!in.empty()) {
    size_t size = next_ == end_ ? StridesIn(in.size()) * kStrideBytes : 0;
    if (size > 0) {
      CryptStrides(cipher, in.data(), out, size / kStrideBytes);
    } else {
      if (next_ == end_) MakeKeystream(cipher, in.size());
      size = std::min(in.size(), end_ - next_);
      if (hashed_ == Hashed::kInput) Hash(cipher, in.first(size));
      AddBytes(BytesOf(keystream_) + next_, in.first(size), out);
      if (hashed_ == Hashed::kOutput) Hash(cipher, {out, size});
      next_ += size;
    }
    position_ += size;
    in = in.subspan(size);
    out += size;
  }
}

void CounterStream::Finish(Cipher& cipher, uint8_t* tag) {
  if (!has_tag_mask_) {
    small_.tag_mask =
        cipher.Encrypt(AdvanceCounter(small_.first_counter, kOneBack));
  }
  PadHashed();
  small_.gathered[gathered_bytes_ / 16] = LengthsBlock(aad_bytes_, position_);
  gathered_bytes_ += 16;
  HashGathered(cipher);
  Write(small_.hash ^ small_.tag_mask, tag);
}

Block CounterStream::CounterAt(uint64_t block) const {
  return hashed_ ? AdvanceCounter(small_.first_counter, block)
                 : BlockOf(NumberOf(small_.first_counter) + block);
}

size_t CounterStream::StridesIn(size_t bytes) const {
  if (hashed_) return bytes / kStrideBytes;
  if (position_ % 16 != 0) return 0;
  return StridesBeforeCarry(NumberOf(CounterAt(position_ / 16)), bytes);
}

void CounterStream::CryptStrides(Cipher& cipher, const uint8_t* in,
                                 uint8_t* out, size_t strides) {
  const StrideKey& key = cipher.stride_key(Direction::kEncrypt);
  const Block counter = CounterAt(position_ / 16);
  if (!hashed_) {
    return cipher.kernel().ctr_strides(key, counter, in, out, strides);
  }
  HashGathered(cipher);
  LooseBlocks mask = {&cipher.round_keys(Direction::kEncrypt), &small_.tag_mask,
                      0};
  if (!std::exchange(has_tag_mask_, true)) {
    small_.tag_mask = AdvanceCounter(small_.first_counter, kOneBack);
    mask.count = 1;
  }
  cipher.kernel().gcm_strides(key, counter, in, out, strides, *hashed_,
                              cipher.hash_key(kStrideBlocks), small_.hash,
                              mask);
}

void CounterStream::MakeKeystream(Cipher& cipher, size_t bytes) {
  const bool needs_mask = hashed_ && !has_tag_mask_;
  // A message that has had no other part most likely ends with this one.
  const size_t least = position_ < 16 ? 1 : kLanes;
  next_ = position_ % 16;
  const size_t blocks =
      std::clamp(BlocksIn(next_ + bytes), least, kStrideBlocks);
  end_ = 16 * blocks;
  written_blocks_ = std::max(written_blocks_, blocks + 2);
  for (size_t i = 0; i < blocks; ++i) {
    keystream_[i] = CounterAt(position_ / 16 + i);
  }
  if (needs_mask) {
    keystream_[blocks] = AdvanceCounter(small_.first_counter, kOneBack);
    cipher.EncryptAlongWithZero(keystream_, blocks + 1);
    small_.tag_mask = keystream_[blocks];
    has_tag_mask_ = true;
  } else {
    cipher.kernel().crypt_blocks(cipher.round_keys(Direction::kEncrypt),
                                 BytesOf(keystream_), BytesOf(keystream_),
                                 blocks);
  }
}

void CounterStream::Hash(Cipher& cipher, Bytes bytes) {
  const auto gather = [&](size_t size) {
    if (size == 0) return;
    std::memcpy(BytesOf(small_.gathered) + gathered_bytes_, bytes.data(), size);
    gathered_bytes_ += size;
    bytes = bytes.subspan(size);
  };
  if (gathered_bytes_ + bytes.size() > 16 * kGatheredBlocks) {
    gather(std::min(bytes.size(), -gathered_bytes_ % 16));
    HashGathered(cipher);
    if (const size_t blocks = bytes.size() / 16; blocks >= kGatheredBlocks) {
      cipher.kernel().hash_blocks(cipher.hash_key(blocks), bytes.data(), blocks,
                                  small_.hash);
      bytes = bytes.subspan(16 * blocks);
    }
  }
  gather(bytes.size());
}

void CounterStream::PadHashed() {
  const size_t missing = -gathered_bytes_ % 16;
  std::memset(BytesOf(small_.gathered) + gathered_bytes_, 0, missing);
  gathered_bytes_ += missing;
}

// They are whole blocks.
void CounterStream::HashGathered(Cipher& cipher) {
  const size_t blocks = gathered_bytes_ / 16;
  if (blocks == 0) return;
  cipher.kernel().hash_blocks(cipher.hash_key(blocks), BytesOf(small_.gathered),
                              blocks, small_.hash);
  gathered_bytes_ = 0;
}

}  // namespace sm4
