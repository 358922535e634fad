#include "cpu/modes/cipher.h"

#include <algorithm>

#include "cpu/modes/blocks.h"
#include "sm4/wipe.h"

namespace sm4 {

Cipher::~Cipher() {
  if (wrote_round_keys_) Wipe(&small_, sizeof(small_));
  if (wrote_stride_key_) Wipe(&stride_key_, sizeof(stride_key_));
  if (wrote_hash_key_) Wipe(&hash_key_, sizeof(hash_key_));
}

void Cipher::Forget() {
  key_ = nullptr;
  schedule_ = nullptr;
  has_reversed_ = has_zero_ = false;
  stride_direction_.reset();
  powers_ = 0;
}

void Cipher::Use(const Key& key) {
  if (key_ == &key) return;
  if (key.schedule() == nullptr) {
    UseBytes(key.bytes().data());
  } else {
    Forget();
    schedule_ = key.schedule();
  }
  key_ = &key;
}

void Cipher::UseBytes(const uint8_t* key) {
  Forget();
  wrote_round_keys_ = true;
  kernel_.expand_key(key, small_.forward);
}

const RoundKeys& Cipher::round_keys(Direction direction) {
  const RoundKeys& forward =
      schedule_ != nullptr ? schedule_->round_keys : small_.forward;
  if (direction == Direction::kEncrypt) return forward;
  if (!has_reversed_) {
    std::ranges::reverse_copy(forward.words, small_.reversed.words);
    has_reversed_ = wrote_round_keys_ = true;
  }
  return small_.reversed;
}

const StrideKey& Cipher::stride_key(Direction direction) {
  if (stride_direction_ != direction) {
    kernel_.make_stride_key(round_keys(direction), stride_key_);
    stride_direction_ = direction;
    wrote_stride_key_ = true;
  }
  return stride_key_;
}

const HashKey& Cipher::hash_key(size_t powers) {
  if (schedule_ != nullptr) return schedule_->hash_key;
  powers = std::min(powers, kStrideBlocks);
  if (powers_ < powers) {
    kernel_.make_hash_key(encrypted_zero(), powers, hash_key_);
    powers_ = powers;
    wrote_hash_key_ = true;
  }
  return hash_key_;
}

const Block& Cipher::encrypted_zero() {
  if (schedule_ != nullptr) return schedule_->encrypted_zero;
  if (!has_zero_) small_.zero = Encrypt({});
  has_zero_ = true;
  return small_.zero;
}

Block Cipher::Encrypt(const Block& block) {
  Block result;
  kernel_.crypt_blocks(round_keys(Direction::kEncrypt), block.bytes,
                       result.bytes, 1);
  return result;
}

void Cipher::EncryptAlongWithZero(Block* blocks, size_t count) {
  const bool needs_zero = !knows_encrypted_zero();
  blocks[count] = {};
  kernel_.crypt_blocks(round_keys(Direction::kEncrypt), BytesOf(blocks),
                       BytesOf(blocks), needs_zero ? count + 1 : count);
  if (needs_zero) small_.zero = blocks[count];
  has_zero_ = true;
}

}  // namespace sm4
