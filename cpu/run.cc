// Sorts a batch of Jobs onto the modes.

#include <algorithm>
#include <array>
#include <bit>

#include "cpu/modes/blocks.h"
#include "cpu/modes/modes.h"
#include "cpu/modes/workspace.h"
#include "cpu/wipe_stack.h"
#include "sm4/backend.h"

namespace sm4 {
namespace {

enum class Family : uint8_t {
  kCtr,
  kGcm,
  kCcm,
  kCmac,
  kXts,
  kSerial,
  kHmac,
  kSiv,
  kFf1
};
constexpr size_t kFamilies = 9;

// Lanes all run as long as the longest, so each doubling of size waits apart.
constexpr size_t kSizeClasses = 7;
static_assert(kFamilies * kSizeClasses <= 64);

size_t SizeClass(size_t bytes) {
  const size_t units = (std::max<size_t>(bytes, 1) - 1) / 32;
  return std::min<size_t>(std::bit_width(units), kSizeClasses - 1);
}

// Holds Jobs back until enough of a kind have come to fill the lanes.
class Sorter {
 public:
  // NOLINTNEXTLINE(*-member-init): a queue's count says what is filled in.
  explicit Sorter(Workspace& workspace) : workspace_(workspace) {}

  void Add(Job& job) {
    switch (job.op) {
      case Op::kCtr:
        return CtrFitsLane(job) ? Hold(Family::kCtr, job)
                                : RunCtr(workspace_, job);
      case Op::kGcmSeal:
      case Op::kGcmOpen:
      case Op::kDerivedGcmSeal:
      case Op::kDerivedGcmOpen:
        return GcmFitsLane(job) ? Hold(Family::kGcm, job)
                                : RunGcm(workspace_, job);
      case Op::kCcmSeal:
      case Op::kCcmOpen:
        return Hold(Family::kCcm, job);
      case Op::kCmac:
        return Hold(Family::kCmac, job);
      case Op::kXtsIeeeEncrypt:
      case Op::kXtsIeeeDecrypt:
      case Op::kXtsGbEncrypt:
      case Op::kXtsGbDecrypt:
        return HoldXts(job);
      case Op::kHmacSm3:
        return Hold(Family::kHmac, job);
      case Op::kSivSeal:
      case Op::kSivOpen:
        return Hold(Family::kSiv, job);
      case Op::kFf1Encrypt:
      case Op::kFf1Decrypt:
        return Hold(Family::kFf1, job);
      case Op::kCbcEncrypt:
      case Op::kCfbEncrypt:
      case Op::kOfb:
        return Hold(Family::kSerial, job);
      case Op::kCbcDecrypt:
      case Op::kCfbDecrypt:
      case Op::kEcbDecrypt:
      case Op::kEcbEncrypt:
        return RunBlockMode(workspace_, job);
    }
  }

  void Finish() {
    while (occupied_ != 0) Release(std::countr_zero(occupied_));
  }

 private:
  static size_t QueueOf(Family family, size_t size_class) {
    return static_cast<size_t>(family) * kSizeClasses + size_class;
  }

  void Hold(Family family, Job& job) {
    const size_t size = family == Family::kCmac || family == Family::kHmac
                            ? job.input.size()
                            : TextOf(job).size();
    Push(QueueOf(family, SizeClass(size)), job);
  }

  void HoldXts(Job& job) {
    const size_t queue = QueueOf(Family::kXts, 0);
    if (counts_[queue] > 0 && queues_[queue][0]->tweak_key != job.tweak_key) {
      Release(queue);
    }
    Push(queue, job);
  }

  void Push(size_t queue, Job& job) {
    occupied_ |= uint64_t{1} << queue;
    queues_[queue][counts_[queue]++] = &job;
    if (counts_[queue] == kLanes) Release(queue);
  }

  void Release(size_t queue) {
    const LaneJobs jobs(queues_[queue].data(), counts_[queue]);
    counts_[queue] = 0;
    occupied_ &= ~(uint64_t{1} << queue);
    switch (static_cast<Family>(queue / kSizeClasses)) {
      case Family::kCtr:
        return RunEitherWay(jobs, RunCtrLanes, RunCtr);
      case Family::kGcm:
        return RunEitherWay(jobs, RunGcmLanes, RunGcm);
      case Family::kCcm:
        return RunCcmLanes(workspace_, jobs);
      case Family::kCmac:
        return RunCmacLanes(workspace_, jobs);
      case Family::kXts:
        return RunXts(workspace_, jobs);
      case Family::kSerial:
        return RunSerialModes(workspace_, jobs);
      case Family::kHmac:
        return RunHmacLanes(workspace_, jobs);
      case Family::kSiv:
        return RunSivLanes(workspace_, jobs);
      case Family::kFf1:
        return RunFf1Lanes(workspace_, jobs);
    }
  }

  void RunEitherWay(LaneJobs jobs, void (*together)(Workspace&, LaneJobs),
                    void (*alone)(Workspace&, Job&)) {
    if (LanesPay(jobs.size(), TextOf(*jobs[0]).size())) {
      together(workspace_, jobs);
    } else {
      for (Job* job : jobs) alone(workspace_, *job);
    }
  }

  Workspace& workspace_;
  uint64_t occupied_ = 0;
  std::array<uint8_t, kFamilies * kSizeClasses> counts_ = {};
  std::array<std::array<Job*, kLanes>, kFamilies * kSizeClasses> queues_;
};

// Not inlined, so that all it leaves on the stack lies where WipeStack reaches.
[[gnu::noinline]] void RunAll(Sorter& sorter, std::span<Job> jobs) {
  for (Job& job : jobs) {
    job.result = Validate(job);
    if (job.result == Result::kOk) sorter.Add(job);
  }
  sorter.Finish();
}

}  // namespace

void Run(const Backend& backend, std::span<Job> jobs) {
  Workspace workspace(*backend.kernel);
  Sorter sorter(workspace);
  RunAll(sorter, jobs);
  WipeStack(workspace.stack_bytes());
}

}  // namespace sm4
