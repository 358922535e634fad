#include "server/engine/allocator.h"

#include <sys/mman.h>

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

namespace sm4d {
namespace {

class PageAllocator : public Allocator {
 public:
  uint8_t* Allocate(size_t bytes) override {
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? nullptr : static_cast<uint8_t*>(memory);
  }

  void Free(uint8_t* memory, size_t bytes) override { munmap(memory, bytes); }
};

class ArenaAllocator : public PageAllocator {
 public:
  ArenaAllocator(MutableBytes arena, std::shared_ptr<void> owner)
      : arena_(arena), owner_(std::move(owner)) {}

  uint8_t* Allocate(size_t bytes) override {
    const auto gap = std::ranges::find_if(
        gaps_, [bytes](const auto& gap) { return gap.second >= bytes; });
    // One large buffer must not take the room of many.
    if (gap == gaps_.end() || bytes > arena_.size() / 4) {
      return PageAllocator::Allocate(bytes);
    }
    const auto [start, size] = *gap;
    gaps_.erase(gap);
    if (size > bytes) gaps_[start + bytes] = size - bytes;
    return start;
  }

  void Free(uint8_t* memory, size_t bytes) override {
    if (std::less()(memory, arena_.data()) ||
        !std::less()(memory, arena_.data() + arena_.size())) {
      return PageAllocator::Free(memory, bytes);
    }
    if (const auto next = gaps_.extract(memory + bytes)) bytes += next.mapped();
    const auto gap = gaps_.emplace(memory, bytes).first;
    if (gap == gaps_.begin()) return;
    auto& [start, size] = *std::prev(gap);
    if (start + size != memory) return;
    size += bytes;
    gaps_.erase(gap);
  }

 private:
  const MutableBytes arena_;
  const std::shared_ptr<void> owner_;
  std::map<uint8_t*, size_t> gaps_ = {{arena_.data(), arena_.size()}};
};

}  // namespace

std::unique_ptr<Allocator> MakePageAllocator() {
  return std::make_unique<PageAllocator>();
}

std::unique_ptr<Allocator> MakeArenaAllocator(MutableBytes arena,
                                              std::shared_ptr<void> owner) {
  return std::make_unique<ArenaAllocator>(arena, std::move(owner));
}

}  // namespace sm4d
