// Where a BufferPool gets its memory.

#ifndef SERVER_ENGINE_ALLOCATOR_H_
#define SERVER_ENGINE_ALLOCATOR_H_

#include <memory>

#include "common/base/bytes.h"

namespace sm4d {

// A pool makes its calls one at a time.
class Allocator {
 public:
  virtual ~Allocator() = default;
  // Null if there is no memory.
  virtual uint8_t* Allocate(size_t bytes) = 0;
  virtual void Free(uint8_t* memory, size_t bytes) = 0;
};

// Whole pages from the kernel.
std::unique_ptr<Allocator> MakePageAllocator();

// Carves up `arena`, which `owner` keeps alive, and takes pages once it is
// full.
std::unique_ptr<Allocator> MakeArenaAllocator(MutableBytes arena,
                                              std::shared_ptr<void> owner);

}  // namespace sm4d

#endif  // SERVER_ENGINE_ALLOCATOR_H_
