// What a backend supplies. The modes are written once, over these functions.
//
// Work comes in four shapes. Long messages go a stride at a time, in whatever
// layout is fastest, after some set-up for the key. Short messages and tails go
// as loose blocks, with no set-up and low latency. Many short messages go in
// lanes, each lane under its own key. One message in a serial mode goes as a
// chain, in which each block waits for the one before.
//
// `in` and `out` are equal or disjoint, and may have any alignment.

#ifndef CPU_KERNEL_H_
#define CPU_KERNEL_H_

#include <cstddef>
#include <cstdint>

namespace sm4 {

inline constexpr size_t kRounds = 32;
inline constexpr size_t kStrideBlocks = 64;
inline constexpr size_t kStrideBytes = 16 * kStrideBlocks;
inline constexpr size_t kMaxCryptStrides = 2;
inline constexpr size_t kStrideStackBytes = 4096;
inline constexpr size_t kLanes = 16;

struct alignas(16) Block {
  uint8_t bytes[16];
};

// As in the standard. Reversed, they decrypt.
struct alignas(64) RoundKeys {
  uint32_t words[kRounds];
};

// Round keys as a kernel's strides want them.
struct alignas(64) StrideKey {
  uint32_t words[kRounds][4];
  Block whitening[2];
};

// One block for each lane.
struct alignas(64) Row {
  Block lanes[kLanes];
};

// Round keys for each lane, in the kernel's own layout.
struct alignas(64) LaneKeys {
  uint32_t words[kRounds * kLanes];
};

// H^64 down to H, in the form that cpu/simd/ghash.h gives for every backend.
// Zeros follow, so that a load of two vectors may start at any power.
struct alignas(64) HashKey {
  Block powers[kStrideBlocks];
  Block zeros[8];
};

// What Key::Expanded stores.
struct KeySchedule {
  RoundKeys round_keys;
  HashKey hash_key;
  Block encrypted_zero;
};

// Whether the text that GHASH reads is what CTR reads or what it writes.
enum class Hashed : uint8_t { kInput, kOutput };

// None or more, to encrypt in place. A few cost next to nothing among the
// rounds of a stride, where alone each round would wait for the one before.
struct LooseBlocks {
  const RoundKeys* keys;
  Block* blocks;
  size_t count;
};

// The bit order in which XTS doubles its tweak.
enum class XtsStandard : uint8_t { kIeee, kGb };

// How a serial mode encrypts a block of text, given its `state`:
//   kCbc   state = E(state + text), which is the output
//   kCfb   state = E(state) + text, which is the output
//   kOfb   state = E(state), and the output is state + text
enum class Feedback : uint8_t { kCbc, kCfb, kOfb };

// A counter is a block whose last 32 bits count, and wrap, big-endian.
struct Kernel {
  void (*expand_key)(const uint8_t* key, RoundKeys& round_keys);
  void (*crypt_blocks)(const RoundKeys& keys, const uint8_t* in, uint8_t* out,
                       size_t blocks);
  void (*chain_blocks)(const RoundKeys& keys, Feedback feedback, Block& state,
                       const uint8_t* in, uint8_t* out, size_t blocks);

  void (*make_stride_key)(const RoundKeys& round_keys, StrideKey& key);
  // out = E(in + before) + after, over at most kMaxCryptStrides. Either may be
  // null.
  void (*crypt_strides)(const StrideKey& key, const uint8_t* in, uint8_t* out,
                        size_t strides, const uint8_t* before,
                        const uint8_t* after);
  void (*ctr_strides)(const StrideKey& key, const Block& counter,
                      const uint8_t* in, uint8_t* out, size_t strides);
  // CTR that also extends `hash`, and encrypts `loose`. Needs all 64 powers and
  // at least one stride.
  void (*gcm_strides)(const StrideKey& key, const Block& counter,
                      const uint8_t* in, uint8_t* out, size_t strides,
                      Hashed hashed, const HashKey& hash_key, Block& hash,
                      LooseBlocks loose);

  void (*expand_lane_keys)(const Row& keys, LaneKeys& lane_keys);
  void (*encrypt_rows)(const LaneKeys& keys, Row* rows, size_t count);

  // Fills in at least the `count` lowest powers, for 1 to 64.
  void (*make_hash_key)(const Block& h, size_t count, HashKey& key);
  // Extends `hash`. Needs as many powers as blocks, up to 64.
  void (*hash_blocks)(const HashKey& key, const uint8_t* in, size_t blocks,
                      Block& hash);
  // The GHASH of each lane of `rows`, under that lane of `h`.
  void (*hash_rows)(const Row& h, const Row* rows, size_t count, Row& hashes);

  // Writes `tweak` and the next 64 tweaks, with room for 8 more past those 64.
  void (*make_tweaks)(XtsStandard standard, const Block& tweak, Block* tweaks);

  // Takes each lane's SM3 state over one block. Both are in the standard's
  // bytes, 16 to a row.
  void (*compress_sm3)(const Row (&block)[4], Row (&state)[2]);

  // More stack than a mode and these functions use together, and so how much
  // Run wipes. Strides may use kStrideStackBytes more.
  size_t stack_bytes;
};

}  // namespace sm4

#endif  // CPU_KERNEL_H_
