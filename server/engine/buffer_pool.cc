#include "server/engine/buffer_pool.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <mutex>
#include <utility>
#include <vector>

#include "common/base/limits.h"

namespace sm4d {
namespace {

// Beyond this, memory that is given back is freed.
constexpr size_t kMaxSpareBytes = 128 * kMebibyte;

// Few sizes, so that a buffer that is given back soon fits another request.
size_t CapacityFor(size_t bytes) {
  constexpr size_t kStep = 256 * kKibibyte;
  if (bytes > kStep) return (bytes + kStep - 1) / kStep * kStep;
  return std::bit_ceil(std::max(bytes, 32 * kKibibyte));
}

absl::Status OutOfMemory() {
  return Overloaded(
      Error(Code::kResourceExhausted,
            "the daemon's machine is out of memory; try again later"));
}

}  // namespace

class BufferPool::State : public std::enable_shared_from_this<State> {
 public:
  State(size_t limit, std::unique_ptr<Allocator> allocator, ThreadPool& threads)
      : limit_(limit), allocator_(std::move(allocator)), threads_(threads) {}

  ~State() { FreeSpareBeyond(0); }

  void Acquire(size_t bytes, bool may_refuse, Ready ready) {
    if (CapacityFor(bytes) > limit_) {
      ready(Error(Code::kResourceExhausted,
                  "the work needs {} bytes of memory, and the limit is {}",
                  bytes, limit_));
      return;
    }
    std::unique_lock lock(mutex_);
    if (may_refuse && waiting_bytes_ >= limit_) {
      lock.unlock();
      ready(Overloaded(
          Error(Code::kResourceExhausted,
                "{} bytes of bulk work already wait for memory, which is the "
                "limit; try again later",
                limit_)));
      return;
    }
    if (!waiting_.empty() || !HasRoom(bytes)) {
      waiting_bytes_ += CapacityFor(bytes);
      waiting_.push_back({bytes, std::move(ready)});
      return;
    }
    absl::StatusOr<Buffer> buffer = Take(bytes);
    lock.unlock();
    ready(std::move(buffer));
  }

  // A buffer may be released deep inside gRPC, so no waiter runs from here.
  void Release(uint8_t* memory, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    const size_t capacity = CapacityFor(bytes);
    in_use_ -= capacity;
    if (memory != nullptr) {
      spare_.emplace_back(memory, capacity);
      spare_bytes_ += capacity;
    }
    for (; !waiting_.empty() && HasRoom(waiting_[0].bytes);
         waiting_.pop_front()) {
      waiting_bytes_ -= CapacityFor(waiting_[0].bytes);
      threads_.Post(Priority::kBulk,
                    [ready = std::move(waiting_[0].ready),
                     buffer = Take(waiting_[0].bytes)]() mutable {
                      ready(std::move(buffer));
                    });
    }
    FreeSpareBeyond(kMaxSpareBytes);
  }

  // In place of a buffer that is lost, so the pool's sums do not change.
  uint8_t* AllocateAnew(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    return allocator_->Allocate(CapacityFor(bytes));
  }

  void FreeSpare() {
    const std::scoped_lock lock(mutex_);
    FreeSpareBeyond(0);
  }

  void DropWaiters() {
    std::deque<Waiter> dropped;  // They may own buffers, so they die unlocked.
    const std::scoped_lock lock(mutex_);
    dropped.swap(waiting_);
  }

  size_t in_use() const {
    const std::scoped_lock lock(mutex_);
    return in_use_;
  }

  size_t limit() const { return limit_; }

 private:
  struct Waiter {
    size_t bytes;
    Ready ready;
  };

  bool HasRoom(size_t bytes) const {
    return in_use_ + CapacityFor(bytes) <= limit_;
  }

  // The newest spare is the likeliest to be in a cache.
  absl::StatusOr<Buffer> Take(size_t bytes) {
    const size_t capacity = CapacityFor(bytes);
    uint8_t* memory = nullptr;
    const auto spare = std::ranges::find(spare_.rbegin(), spare_.rend(),
                                         capacity, &MutableBytes::size);
    if (spare != spare_.rend()) {
      memory = spare->data();
      spare_bytes_ -= capacity;
      spare_.erase(std::next(spare).base());
    } else {
      FreeSpareBeyond(limit_ - in_use_ - capacity);
      memory = allocator_->Allocate(capacity);
    }
    if (memory == nullptr) return OutOfMemory();
    in_use_ += capacity;
    return Buffer(weak_from_this().lock(), {memory, bytes});
  }

  void FreeSpareBeyond(size_t bytes) {
    for (; spare_bytes_ > bytes; spare_.pop_front()) {
      allocator_->Free(spare_[0].data(), spare_[0].size());
      spare_bytes_ -= spare_[0].size();
    }
  }

  const size_t limit_;
  const std::unique_ptr<Allocator> allocator_;
  ThreadPool& threads_;

  mutable std::mutex mutex_;
  size_t in_use_ = 0;
  size_t spare_bytes_ = 0;
  size_t waiting_bytes_ = 0;
  std::deque<MutableBytes> spare_;
  std::deque<Waiter> waiting_;
};

BufferPool::Buffer::Buffer(std::shared_ptr<State> pool, MutableBytes bytes)
    : pool_(std::move(pool)), reserved_bytes_(bytes.size()), bytes_(bytes) {}

BufferPool::Buffer::~Buffer() {
  if (pool_ == nullptr) return;
  sm4::Wipe(secret_.data(), secret_.size());
  sm4::Wipe(abandoned_secret_.data(), abandoned_secret_.size());
  pool_->Release(bytes_.data(), reserved_bytes_);
}

absl::Status BufferPool::Buffer::Abandon() {
  const MutableBytes old = std::exchange(bytes_, {});
  abandoned_secret_ = std::exchange(secret_, {});
  uint8_t* memory = pool_->AllocateAnew(old.size());
  if (memory == nullptr) return OutOfMemory();
  bytes_ = {memory, old.size()};
  if (!abandoned_secret_.empty()) {
    secret_ = bytes_.subspan(abandoned_secret_.data() - old.data(),
                             abandoned_secret_.size());
  }
  return absl::OkStatus();
}

BufferPool::BufferPool(size_t limit_bytes, std::unique_ptr<Allocator> allocator,
                       ThreadPool& threads)
    : state_(std::make_shared<State>(limit_bytes, std::move(allocator),
                                     threads)) {}

BufferPool::~BufferPool() { state_->DropWaiters(); }

void BufferPool::Acquire(size_t bytes, Ready ready) {
  state_->Acquire(bytes, /*may_refuse=*/false, std::move(ready));
}

void BufferPool::AcquireOrRefuse(size_t bytes, Ready ready) {
  state_->Acquire(bytes, /*may_refuse=*/true, std::move(ready));
}

void BufferPool::FreeSpare() { state_->FreeSpare(); }

size_t BufferPool::bytes_in_use() const { return state_->in_use(); }

bool BufferPool::is_scarce() const {
  return bytes_in_use() >= state_->limit() / 2;
}

}  // namespace sm4d
