#include "tests/cuda/stand_in/grid.h"

#include <sys/mman.h>

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

thread_local constinit dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace stand_in {
namespace {

namespace context = boost::context;

constexpr unsigned kWarpLanes = 32;

// One for each thread that a block may have, kept from launch to launch.
class Stacks {
 public:
  // As Boost.Context wants it.
  struct Allocator {
    context::stack_context allocate() const { return stack; }
    void deallocate(context::stack_context& /*stack*/) const {}
    context::stack_context stack;
  };

  ~Stacks() { munmap(memory_, kCount * kBytes); }

  Allocator For(unsigned thread) const {
    return {{.size = kBytes,
             .sp = static_cast<char*>(memory_) + (thread + 1) * kBytes}};
  }

 private:
  static constexpr size_t kCount = 1024;
  static constexpr size_t kBytes = size_t{128} << 10;
  void* memory_ = mmap(nullptr, kCount* kBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
};

struct Barrier {
  unsigned arrived = 0;
  unsigned passes = 0;
};

class Block {
 public:
  Block(size_t shared_bytes, const std::function<void()>& body)
      : shared_((shared_bytes + 15) / 16, {0xbad, 0xbad, 0xbad, 0xbad}) {
    thread_local const Stacks stacks;
    for (unsigned i = 0; i < threads_.size(); ++i) {
      threads_[i].fiber = {std::allocator_arg, stacks.For(i),
                           [this, &body](context::fiber&& scheduler) {
                             scheduler_ = std::move(scheduler);
                             body();
                             --running_;
                             return std::move(scheduler_);
                           }};
    }
  }

  void Run(bool backwards) {
    const auto turn = [&](unsigned i, unsigned count) {
      return backwards ? count - 1 - i : i;
    };
    while (running_ > 0) {
      bool moved = false;
      for (unsigned w = 0; w < warps_.size(); ++w) {
        const unsigned first = turn(w, warps_.size()) * kWarpLanes;
        for (bool again = true; std::exchange(again, false);) {
          for (unsigned lane = 0; lane < kWarpLanes; ++lane) {
            if (Resume(first + turn(lane, kWarpLanes))) moved = again = true;
          }
        }
      }
      if (moved) continue;
      std::fputs("stand-in: not every thread reaches a barrier\n", stderr);
      std::abort();
    }
  }

  void SyncThreads() { Wait(all_, threads_.size()); }
  void SyncWarp() { Wait(warps_[threadIdx.x / kWarpLanes], kWarpLanes); }

  uint32_t Exchange(uint32_t value, unsigned lanes) {
    threads_[threadIdx.x].offered = value;
    SyncWarp();
    value = threads_[threadIdx.x ^ lanes].offered;
    SyncWarp();
    return value;
  }

  bool All(bool vote) {
    threads_[threadIdx.x].offered = vote ? 1 : 0;
    SyncWarp();
    for (unsigned lanes = 1; lanes < kWarpLanes; ++lanes) {
      vote = vote && threads_[threadIdx.x ^ lanes].offered != 0;
    }
    SyncWarp();
    return vote;
  }

  bool AnyInBlock(bool vote) {
    threads_[threadIdx.x].offered = vote ? 1 : 0;
    SyncThreads();
    vote = std::ranges::any_of(threads_, &Thread::offered);
    SyncThreads();
    return vote;
  }

  void* shared() { return shared_.data(); }

 private:
  struct Thread {
    context::fiber fiber;
    const Barrier* barrier = nullptr;
    unsigned passes = 0;
    uint32_t offered = 0;
  };

  bool Resume(unsigned index) {
    Thread& thread = threads_[index];
    if (!thread.fiber) return false;
    if (thread.barrier && thread.barrier->passes == thread.passes) return false;
    threadIdx = index;
    thread.fiber = std::move(thread.fiber).resume();
    return true;
  }

  void Wait(Barrier& barrier, unsigned count) {
    Thread& thread = threads_[threadIdx.x];
    thread.barrier = &barrier;
    thread.passes = barrier.passes;
    if (++barrier.arrived == count) barrier = {.passes = barrier.passes + 1};
    context::fiber scheduler = std::move(scheduler_).resume();
    scheduler_ = std::move(scheduler);
  }

  std::vector<uint4> shared_;
  std::vector<Thread> threads_ = std::vector<Thread>(blockDim.x);
  std::vector<Barrier> warps_ = std::vector<Barrier>(blockDim.x / kWarpLanes);
  Barrier all_;
  unsigned running_ = blockDim.x;
  context::fiber scheduler_;
};

thread_local Block* current_block = nullptr;

}  // namespace

void RunGrid(const cudaLaunchConfig_t& config,
             const std::function<void()>& thread) {
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  for (blockIdx = 0; blockIdx.x < gridDim.x; ++blockIdx.x) {
    Block block(config.dynamicSmemBytes, thread);
    current_block = &block;
    block.Run(/*backwards=*/blockIdx.x % 2 != 0);
    current_block = nullptr;
  }
}

void* SharedMemory() { return current_block->shared(); }

}  // namespace stand_in

// NOLINTBEGIN(bugprone-reserved-identifier)
void __syncthreads() { stand_in::current_block->SyncThreads(); }
int __syncthreads_or(int predicate) {
  return stand_in::current_block->AnyInBlock(predicate != 0) ? 1 : 0;
}
void __syncwarp() { stand_in::current_block->SyncWarp(); }

uint32_t __shfl_xor_sync(uint32_t /*mask*/, uint32_t value, uint32_t lanes) {
  return stand_in::current_block->Exchange(value, lanes);
}

int __all_sync(uint32_t /*mask*/, int predicate) {
  return stand_in::current_block->All(predicate != 0) ? 1 : 0;
}
// NOLINTEND(bugprone-reserved-identifier)
