#include "server/engine/buffer_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <deque>
#include <mutex>
#include <utility>
#include <vector>

#include "common/limits.h"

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

class PageAllocator : public Allocator {
 public:
  uint8_t* Allocate(size_t bytes) override {
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? nullptr : static_cast<uint8_t*>(memory);
  }

  void Free(uint8_t* memory, size_t bytes) override { munmap(memory, bytes); }
};

}  // namespace

std::unique_ptr<Allocator> MakePageAllocator() {
  return std::make_unique<PageAllocator>();
}

class BufferPool::State : public std::enable_shared_from_this<State> {
 public:
  State(size_t limit, std::unique_ptr<Allocator> allocator, ThreadPool& threads)
      : limit_(limit), allocator_(std::move(allocator)), threads_(threads) {}

  ~State() { FreeSpareBeyond(0); }

  void Acquire(size_t bytes, Ready ready) {
    if (CapacityFor(bytes) > limit_) {
      ready(Error(Code::kResourceExhausted,
                  "the work needs {} bytes of memory, and the limit is {}",
                  bytes, limit_));
      return;
    }
    std::unique_lock lock(mutex_);
    if (!waiting_.empty() || !HasRoom(bytes)) {
      waiting_.push_back({bytes, std::move(ready)});
      return;
    }
    absl::StatusOr<Buffer> buffer = Take(bytes);
    lock.unlock();
    ready(std::move(buffer));
  }

  // A buffer may be released deep inside gRPC, so no waiter runs from here.
  void Release(MutableBytes bytes) {
    const std::scoped_lock lock(mutex_);
    const size_t capacity = CapacityFor(bytes.size());
    in_use_ -= capacity;
    spare_.emplace_back(bytes.data(), capacity);
    spare_bytes_ += capacity;
    for (; !waiting_.empty() && HasRoom(waiting_[0].bytes);
         waiting_.pop_front()) {
      threads_.Post(Priority::kBulk,
                    [ready = std::move(waiting_[0].ready),
                     buffer = Take(waiting_[0].bytes)]() mutable {
                      ready(std::move(buffer));
                    });
    }
    FreeSpareBeyond(kMaxSpareBytes);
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
    if (memory == nullptr) {
      return Error(Code::kResourceExhausted,
                   "the daemon's machine is out of memory; try again later");
    }
    in_use_ += capacity;
    return Buffer(shared_from_this(), {memory, bytes});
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
  std::deque<MutableBytes> spare_;
  std::deque<Waiter> waiting_;
};

BufferPool::Buffer::Buffer(std::shared_ptr<State> pool, MutableBytes bytes)
    : pool_(std::move(pool)), bytes_(bytes) {}

BufferPool::Buffer::~Buffer() {
  if (pool_ == nullptr) return;
  sm4::Wipe(secret_.data(), secret_.size());
  pool_->Release(bytes_);
}

BufferPool::BufferPool(size_t limit_bytes, std::unique_ptr<Allocator> allocator,
                       ThreadPool& threads)
    : state_(std::make_shared<State>(limit_bytes, std::move(allocator),
                                     threads)) {}

BufferPool::~BufferPool() { state_->DropWaiters(); }

void BufferPool::Acquire(size_t bytes, Ready ready) {
  state_->Acquire(bytes, std::move(ready));
}

size_t BufferPool::bytes_in_use() const { return state_->in_use(); }

bool BufferPool::is_scarce() const {
  return bytes_in_use() >= state_->limit() / 2;
}

}  // namespace sm4d
