#include "server/stores/s3/part_memory.h"

#include <condition_variable>
#include <mutex>

namespace sm4d {
namespace {

constexpr uint64_t kPartMemoryBytes = 128 << 20;

struct PartMemory {
  std::mutex mutex;
  std::condition_variable changed;
  uint64_t leased = 0;
  uint64_t next_ticket = 0;
  uint64_t turn = 0;
};

PartMemory& ThePartMemory() {
  static PartMemory memory;
  return memory;
}

}  // namespace

PartMemoryLease::PartMemoryLease(uint64_t bytes, int& held)
    : bytes_(bytes), held_(held) {
  PartMemory& memory = ThePartMemory();
  std::unique_lock lock(memory.mutex);
  if (held_++ == 0) {
    const uint64_t ticket = memory.next_ticket++;
    memory.changed.wait(lock, [&] {
      return memory.turn == ticket &&
             (memory.leased == 0 || memory.leased + bytes <= kPartMemoryBytes);
    });
    ++memory.turn;
    memory.changed.notify_all();
  }
  memory.leased += bytes;
}

PartMemoryLease::~PartMemoryLease() {
  PartMemory& memory = ThePartMemory();
  const std::lock_guard lock(memory.mutex);
  --held_;
  memory.leased -= bytes_;
  memory.changed.notify_all();
}

}  // namespace sm4d
