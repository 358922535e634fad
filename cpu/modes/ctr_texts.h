// The CTR under CCM and SIV, on up to a lane's worth of texts.

#ifndef CPU_MODES_CTR_TEXTS_H_
#define CPU_MODES_CTR_TEXTS_H_

#include <algorithm>
#include <array>

#include "cpu/modes/modes.h"

namespace sm4 {

class CtrTexts {
 public:
  // NOLINTNEXTLINE(*-member-init): count_ says what is filled in.
  explicit CtrTexts(Workspace& workspace) : workspace_(workspace) {}

  void Add(const Key& key, const Block& counter, Bytes in, uint8_t* out) {
    counters_[count_] = counter;
    jobs_[count_] = {.key = &key,
                     .iv = counters_[count_].bytes,
                     .input = in,
                     .output = {out, in.size()}};
    lanes_[count_] = &jobs_[count_];
    longest_ = std::max(longest_, in.size());
    ++count_;
  }

  void Run() {
    if (longest_ <= 16 * kMaxLaneTextBlocks && LanesPay(count_, longest_)) {
      RunCtrLanes(workspace_, std::span(lanes_).first(count_));
    } else {
      for (size_t i = 0; i < count_; ++i) RunCtr(workspace_, jobs_[i]);
    }
  }

 private:
  Workspace& workspace_;
  size_t count_ = 0;
  size_t longest_ = 0;
  std::array<Block, kLanes> counters_;
  std::array<Job, kLanes> jobs_;
  std::array<Job*, kLanes> lanes_;
};

}  // namespace sm4

#endif  // CPU_MODES_CTR_TEXTS_H_
