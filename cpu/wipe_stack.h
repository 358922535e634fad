#ifndef CPU_WIPE_STACK_H_
#define CPU_WIPE_STACK_H_

#include <cstddef>

#include "sm4/wipe.h"

namespace sm4 {

// Zeroes the stack that the caller's callees have used, with all that the
// compiler spilled there.
[[gnu::noinline]] inline void WipeStack(size_t bytes) {
  Wipe(__builtin_alloca(bytes), bytes);
}

}  // namespace sm4

#endif  // CPU_WIPE_STACK_H_
