#include "sm4/key.h"

#include <algorithm>

#include "cpu/kernel.h"
#include "cpu/wipe_stack.h"
#include "sm4/backend.h"
#include "sm4/wipe.h"

namespace sm4 {

// NOLINTNEXTLINE(*-member-init): the copy fills bytes_.
Key::Key(std::span<const uint8_t, kKeyBytes> bytes) {
  std::ranges::copy(bytes, bytes_.begin());
}

Key Key::Expanded(std::span<const uint8_t, kKeyBytes> bytes) {
  return Expanded(bytes, *std::pmr::new_delete_resource());
}

Key Key::Expanded(std::span<const uint8_t, kKeyBytes> bytes,
                  std::pmr::memory_resource& memory) {
  Key key(bytes);
  key.schedule_ = {
      std::pmr::polymorphic_allocator<>(&memory).new_object<KeySchedule>(),
      WipeAndDelete{&memory}};
  KeySchedule& schedule = *key.schedule_;
  uint8_t* zero = schedule.encrypted_zero.bytes;

  const Kernel& kernel = *BestBackend().kernel;
  kernel.expand_key(bytes.data(), schedule.round_keys);
  kernel.crypt_blocks(schedule.round_keys, zero, zero, 1);
  kernel.make_hash_key(schedule.encrypted_zero, kStrideBlocks,
                       schedule.hash_key);
  WipeStack(kernel.stack_bytes);
  return key;
}

Key::Key(Key&&) noexcept = default;
Key& Key::operator=(Key&&) noexcept = default;
Key::~Key() { Wipe(bytes_.data(), bytes_.size()); }

void Key::WipeAndDelete::operator()(KeySchedule* schedule) const {
  Wipe(schedule, sizeof(*schedule));
  std::pmr::polymorphic_allocator<>(memory).delete_object(schedule);
}

}  // namespace sm4
