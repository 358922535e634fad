#include "server/jobs/transform/cipher_queue.h"

#include <algorithm>
#include <future>
#include <mutex>

namespace sm4d {
namespace {

constexpr size_t kCacheLineBytes = 64;

absl::StatusOr<BufferPool::Buffer> AcquireAfterCalls(
    BufferPool& pool, size_t bytes, const CipherQueue::Pause& pause) {
  // Makes looking and asking one step. Nobody waits while holding it.
  static std::mutex one_at_a_time;
  std::unique_lock lock(one_at_a_time);
  while (pool.is_scarce()) {
    lock.unlock();
    SM4D_RETURN_IF_ERROR(pause());
    lock.lock();
  }
  std::promise<absl::StatusOr<BufferPool::Buffer>> granted;
  auto waiting = granted.get_future();
  pool.Acquire(bytes, [granted = std::move(granted)](auto buffer) mutable {
    granted.set_value(std::move(buffer));
  });
  lock.unlock();
  while (waiting.wait_for(std::chrono::seconds(0)) !=
         std::future_status::ready) {
    SM4D_RETURN_IF_ERROR(pause());
  }
  return waiting.get();
}

}  // namespace

absl::StatusOr<CipherQueue> CipherQueue::Create(Batcher& batcher,
                                                BufferPool& buffers,
                                                BufferPool& whole_buffers,
                                                size_t round_bytes,
                                                Pause pause) {
  // What is read, its plaintext, the new object, and that opened again.
  SM4D_ASSIGN_OR_RETURN(
      BufferPool::Buffer buffer,
      AcquireAfterCalls(buffers, 4 * round_bytes + round_bytes / 4, pause));
  return CipherQueue(batcher, std::move(buffer), whole_buffers, round_bytes,
                     std::move(pause));
}

absl::StatusOr<BufferPool::Buffer> CipherQueue::AllocateWhole(size_t bytes) {
  SM4D_ASSIGN_OR_RETURN(BufferPool::Buffer buffer,
                        AcquireAfterCalls(whole_buffers_, bytes, pause_));
  buffer.MarkSecret(buffer.bytes());
  return buffer;
}

void CipherQueue::StartRound() {
  used_ = 0;
  overflow_.clear();
}

MutableBytes CipherQueue::Allocate(size_t bytes) {
  const MutableBytes all = buffer_.bytes();
  if (used_ + bytes > all.size()) return overflow_.emplace_back(bytes);
  const MutableBytes taken = all.subspan(used_, bytes);
  most_used_ = std::max(most_used_, used_ + bytes);
  buffer_.MarkSecret(all.first(most_used_));
  used_ += (bytes + kCacheLineBytes - 1) / kCacheLineBytes * kCacheLineBytes;
  used_ = std::min(used_, all.size());
  return taken;
}

absl::Status CipherQueue::Run() {
  if (waiting_.empty()) return absl::OkStatus();
  const auto batch = std::make_shared<Batch>();
  batch->urgency = {.priority = Priority::kBulk, .lends_thread = true};
  batch->output_buffer = &buffer_;
  batch->aborts_if_moved = true;
  batch->jobs.reserve(waiting_.size());
  for (const std::span<sm4::Job> ops : waiting_) {
    batch->jobs.insert(batch->jobs.end(), ops.begin(), ops.end());
  }
  std::promise<absl::Status> done;
  std::future<absl::Status> finished = done.get_future();
  batcher_.Submit(batch, [done = std::move(done)](absl::Status status) mutable {
    done.set_value(std::move(status));
  });
  absl::Status status = finished.get();
  auto ran = batch->jobs.begin();
  for (const std::span<sm4::Job> ops : waiting_) {
    for (sm4::Job& op : ops) op.result = (ran++)->result;
  }
  waiting_.clear();
  return status;
}

}  // namespace sm4d
