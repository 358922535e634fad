// All the large scratch memory of one call to Run. Keeping it here leaves the
// modes small stack frames, and only what was used has to be wiped.

#ifndef CPU_MODES_WORKSPACE_H_
#define CPU_MODES_WORKSPACE_H_

#include <algorithm>
#include <cstddef>
#include <new>
#include <span>

#include "cpu/kernel.h"
#include "cpu/modes/cipher.h"
#include "sm4/job.h"
#include "sm4/wipe.h"

namespace sm4 {

// From 1 to kLanes valid Jobs, one for each lane.
using LaneJobs = std::span<Job* const>;

// The longest text and associated data that CTR and GCM take through lanes.
// Past them, a message's own set-up costs less than lanes' slower rounds.
inline constexpr size_t kMaxLaneTextBlocks = 32;
inline constexpr size_t kMaxLaneAadBlocks = 8;

class Workspace {
 public:
  // NOLINTNEXTLINE(*-member-init): scratch is written before it is read.
  explicit Workspace(const Kernel& kernel)
      : kernel_(kernel), first_(kernel), second_(kernel) {}

  ~Workspace() {
    Wipe(rows_, used_blocks_ * sizeof(Block));
    if (used_lane_keys_) Wipe(&lane_keys_, sizeof(lane_keys_));
  }

  const Kernel& kernel() const { return kernel_; }

  // How much stack the work so far may have left secrets in.
  size_t stack_bytes() const {
    const bool strides = first_.used_strides() || second_.used_strides();
    return kernel_.stack_bytes + (strides ? kStrideStackBytes : 0) +
           more_stack_;
  }

  // For a mode whose frames are larger than the kernel allows for.
  void NeedStack(size_t bytes) { more_stack_ = std::max(more_stack_, bytes); }

  Cipher& CipherFor(const Key& key) {
    first_.Use(key);
    return first_;
  }

  // For a subkey or a tweak key.
  Cipher& second_cipher() { return second_; }

  // All of these return the same memory every time.
  Block* Blocks(size_t count) {
    used_blocks_ = std::max(used_blocks_, count);
    return reinterpret_cast<Block*>(rows_);
  }

  Row* Rows(size_t count) {
    Blocks(count * kLanes);
    return rows_;
  }

  template <typename T>
  T& Scratch() {
    static_assert(sizeof(T) <= sizeof(rows_) && std::is_trivial_v<T>);
    return *new (Blocks((sizeof(T) + 15) / 16)) T;
  }

  // Gives each lane its Job's key, and returns those keys.
  Row UseLaneKeys(LaneJobs jobs) {
    Row keys = {};
    for (size_t lane = 0; lane < jobs.size(); ++lane) {
      std::ranges::copy(jobs[lane]->key->bytes(), keys.lanes[lane].bytes);
    }
    UseLaneKeys(keys);
    return keys;
  }

  void UseLaneKeys(const Row& keys) {
    used_lane_keys_ = true;
    kernel_.expand_lane_keys(keys, lane_keys_);
  }

  void EncryptRows(Row* rows, size_t count) {
    kernel_.encrypt_rows(lane_keys_, rows, count);
  }

 private:
  const Kernel& kernel_;
  size_t used_blocks_ = 0;
  size_t more_stack_ = 0;
  bool used_lane_keys_ = false;
  Cipher first_;
  Cipher second_;
  LaneKeys lane_keys_;
  // GCM in lanes needs the most: H, the tag mask and the keystream, then all
  // that it hashes.
  Row rows_[2 + kMaxLaneTextBlocks + kMaxLaneAadBlocks + kMaxLaneTextBlocks +
            1];
};

}  // namespace sm4

#endif  // CPU_MODES_WORKSPACE_H_
