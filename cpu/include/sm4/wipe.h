// Erasing secrets from memory.

#ifndef SM4_WIPE_H_
#define SM4_WIPE_H_

#include <cstddef>
#include <cstring>
#include <type_traits>

namespace sm4 {

// Zeroes `size` bytes, in a way that the compiler may not drop.
inline void Wipe(void* data, size_t size) {
  if (size == 0) return;
  // Hiding the size keeps the C library's memset, which is the fastest.
  asm("" : "+r"(size));
  std::memset(data, 0, size);
  asm volatile("" : : "r"(data) : "memory");
}

// A plain value that is wiped when it goes out of scope. Like a plain value, it
// starts uninitialised unless declared with `{}`.
template <typename T>
  requires std::is_trivially_copyable_v<T>
struct Secret : T {
  ~Secret() { Wipe(static_cast<T*>(this), sizeof(T)); }
};

}  // namespace sm4

#endif  // SM4_WIPE_H_
