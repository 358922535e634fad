// The lock for what a forked process goes on using.

#ifndef CLIENT_CPP_FORK_SAFE_MUTEX_H_
#define CLIENT_CPP_FORK_SAFE_MUTEX_H_

#include <pthread.h>

namespace sm4d {

// A shared mutex, of which the process has one. `fork` waits until no thread
// holds it, so the child finds what it guards whole. It is not recursive.
class ForkSafeMutex {
 public:
  static ForkSafeMutex& Get() {
    static ForkSafeMutex mutex;
    return mutex;
  }

  void lock() { pthread_rwlock_wrlock(&lock_); }
  void unlock() { pthread_rwlock_unlock(&lock_); }
  void lock_shared() { pthread_rwlock_rdlock(&lock_); }
  void unlock_shared() { pthread_rwlock_unlock(&lock_); }

 private:
  // Busy readers could otherwise keep a fork waiting for ever.
  static constexpr pthread_rwlock_t kUnlocked =
      PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

  ForkSafeMutex() {
    pthread_atfork([] { Get().lock(); }, [] { Get().unlock(); },
                   [] { Get().lock_ = kUnlocked; });
  }

  pthread_rwlock_t lock_ = kUnlocked;
};

}  // namespace sm4d

#endif  // CLIENT_CPP_FORK_SAFE_MUTEX_H_
