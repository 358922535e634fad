// Work that waits for a lane, and who still holds a part of it. It is linked
// through the Work itself, so nothing is allocated. The engine's lock guards
// it.

#ifndef CUDA_WORK_QUEUE_H_
#define CUDA_WORK_QUEUE_H_

#include <algorithm>
#include <utility>
#include <vector>

#include "cuda/lane.h"

namespace sm4::gpu {

class WorkQueue {
 public:
  bool empty() const { return first_ == nullptr; }

  void Push(Work& work) {
    work.holders_ = 1;
    Append(work);
  }

  // Fills the lane, and lists in `held` the Work that it now has a part of.
  // Work that is over moves to `finished`, here and below.
  void Fill(Lane& lane, std::vector<Work*>& held, WorkQueue& finished) {
    while (!empty()) {
      Work& work = *first_;
      const bool wanted = work.IsWanted();
      while (wanted && work.next_job_ < work.jobs_.size()) {
        Job& job = work.jobs_[work.next_job_];
        const auto end = lane.Add(job, work.next_byte_, work.direct_output_);
        if (!end) return;
        if (held.empty() || held.back() != &work) {
          held.push_back(&work);
          ++work.holders_;
        }
        const bool all_taken = *end == job.input.size();
        work.next_job_ += all_taken ? 1 : 0;
        work.next_byte_ = all_taken ? 0 : *end;
      }
      finished.Release(Pop(), wanted ? Outcome::kDone : Outcome::kUnwanted);
    }
  }

  void FailAll(WorkQueue& finished) {
    while (!empty()) finished.Release(Pop(), Outcome::kFailed);
  }

  // One holder lets go. If it was the last, the Work joins this queue.
  void Release(Work& work, Outcome outcome) {
    work.outcome_ = std::max(work.outcome_, outcome);
    if (--work.holders_ == 0) Append(work);
  }

  // Call it without the lock.
  void FinishAll() {
    while (!empty()) {
      Work& work = Pop();
      work.Finish(work.outcome_);
    }
  }

 private:
  void Append(Work& work) {
    work.next_ = nullptr;
    (empty() ? first_ : last_->next_) = &work;
    last_ = &work;
  }

  Work& Pop() { return *std::exchange(first_, first_->next_); }

  Work* first_ = nullptr;
  Work* last_ = nullptr;
};

}  // namespace sm4::gpu

#endif  // CUDA_WORK_QUEUE_H_
