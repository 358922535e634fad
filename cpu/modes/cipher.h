// One key on one kernel, with each form of the key made on first use.

#ifndef CPU_MODES_CIPHER_H_
#define CPU_MODES_CIPHER_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "cpu/kernel.h"
#include "sm4/key.h"

namespace sm4 {

enum class Direction : uint8_t { kEncrypt, kDecrypt };

class Cipher {
 public:
  // NOLINTNEXTLINE(*-member-init): each form is filled in when first asked for.
  explicit Cipher(const Kernel& kernel) : kernel_(kernel) {}
  Cipher(const Cipher&) = default;
  Cipher& operator=(const Cipher&) = delete;
  ~Cipher();

  // Keeps all that is already made if `key` is the current one.
  void Use(const Key& key);
  void UseBytes(const uint8_t* key);

  const Kernel& kernel() const { return kernel_; }
  bool used_strides() const { return wrote_stride_key_; }
  const RoundKeys& round_keys(Direction direction);
  // Valid until it is asked for in the other direction.
  const StrideKey& stride_key(Direction direction);
  // With at least `powers` powers, or all of them.
  const HashKey& hash_key(size_t powers);

  // E(0), which is GCM's H and CMAC's L.
  const Block& encrypted_zero();
  bool knows_encrypted_zero() const {
    return schedule_ != nullptr || has_zero_;
  }

  Block Encrypt(const Block& block);

  // Encrypts in place. E(0) rides along if it is not yet known, so `blocks`
  // needs room for one more.
  void EncryptAlongWithZero(Block* blocks, size_t count);

 private:
  void Forget();

  const Kernel& kernel_;
  const Key* key_ = nullptr;
  const KeySchedule* schedule_ = nullptr;

  bool has_reversed_ = false;
  bool has_zero_ = false;
  std::optional<Direction> stride_direction_;
  size_t powers_ = 0;

  // What any key so far has written to, and so must be wiped.
  bool wrote_round_keys_ = false;
  bool wrote_stride_key_ = false;
  bool wrote_hash_key_ = false;

  struct {
    RoundKeys forward;
    RoundKeys reversed;
    Block zero;
  } small_;
  StrideKey stride_key_;
  HashKey hash_key_;
};

}  // namespace sm4

#endif  // CPU_MODES_CIPHER_H_
