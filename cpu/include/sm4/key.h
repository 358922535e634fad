// An SM4 key.

#ifndef SM4_KEY_H_
#define SM4_KEY_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <span>

namespace sm4 {

inline constexpr size_t kKeyBytes = 16;
inline constexpr size_t kBlockBytes = 16;

struct KeySchedule;

// Immutable, so threads may share one, and the same for every backend. Wiped
// when destroyed.
class Key {
 public:
  // Costs only a copy. Each call to Run expands the key, many keys at once
  // where it can, so this suits a key that is used once or in large batches.
  explicit Key(std::span<const uint8_t, kKeyBytes> bytes);

  // Also expands the key now, into about 1 KiB of heap. This suits a key that
  // serves many short calls.
  static Key Expanded(std::span<const uint8_t, kKeyBytes> bytes);
  // The same, into `memory`, which must outlast the key.
  static Key Expanded(std::span<const uint8_t, kKeyBytes> bytes,
                      std::pmr::memory_resource& memory);

  Key(Key&&) noexcept;
  Key& operator=(Key&&) noexcept;
  ~Key();

  std::span<const uint8_t, kKeyBytes> bytes() const { return bytes_; }

  // Null unless the key came from Expanded.
  const KeySchedule* schedule() const { return schedule_.get(); }

 private:
  struct WipeAndDelete {
    void operator()(KeySchedule* schedule) const;

    std::pmr::memory_resource* memory;
  };

  std::array<uint8_t, kKeyBytes> bytes_;
  std::unique_ptr<KeySchedule, WipeAndDelete> schedule_;
};

}  // namespace sm4

#endif  // SM4_KEY_H_
