// Keeps requests that touch the same sectors apart.

#ifndef CLIENT_NBD_RANGE_LOCKS_H_
#define CLIENT_NBD_RANGE_LOCKS_H_

#include <algorithm>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <mutex>

namespace sm4d::nbd {

// Ranges that conflict are granted in the order asked for, so none starves.
class RangeLocks {
 public:
  enum class Use : uint8_t { kRead, kWrite };

 private:
  struct Claim {
    uint64_t begin;
    uint64_t end;
    Use use;
  };

 public:
  // Holds [begin, end) for its lifetime. A thread holds one at a time.
  class Lock {
   public:
    Lock(RangeLocks& locks, uint64_t begin, uint64_t end, Use use)
        : locks_(locks) {
      std::unique_lock guard(locks_.mutex_);
      claim_ = locks_.claims_.insert(locks_.claims_.end(), {begin, end, use});
      const auto conflicts = [&](const Claim& other) {
        return other.begin < end && begin < other.end &&
               (use == Use::kWrite || other.use == Use::kWrite);
      };
      locks_.released_.wait(guard, [&] {
        return std::none_of(locks_.claims_.begin(), claim_, conflicts);
      });
    }

    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;

    ~Lock() {
      const std::scoped_lock guard(locks_.mutex_);
      locks_.claims_.erase(claim_);
      locks_.released_.notify_all();
    }

   private:
    RangeLocks& locks_;
    std::list<Claim>::iterator claim_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  // Held or waiting, oldest first. There is at most one for each thread.
  std::list<Claim> claims_;
};

}  // namespace sm4d::nbd

#endif  // CLIENT_NBD_RANGE_LOCKS_H_
