#include "common/format/key_material.h"

#include <algorithm>

#include "common/format/locked_memory.h"
#include "common/format/primitives.h"

namespace sm4d {
namespace {

// A schedule only saves time, and takes the room of many keys.
sm4::Key KeyIn(LockedMemory& memory,
               std::span<const uint8_t, sm4::kKeyBytes> bytes) {
  return memory.is_scarce() ? sm4::Key(bytes)
                            : sm4::Key::Expanded(bytes, memory);
}

}  // namespace

absl::StatusOr<KeyId> KeyIdOf(Bytes key) {
  SM4D_ASSIGN_OR_RETURN(const auto digest, Sm3({AsBytes("sm4d key id"), key}));
  KeyId id = {};
  std::copy_n(digest.begin(), id.size(), id.begin());
  return id;
}

absl::StatusOr<KeyLease> MakeKeyMaterial(Bytes bytes) {
  SM4D_ASSIGN_OR_RETURN(const KeyId id, KeyIdOf(bytes));
  LockedMemory& memory = LockedMemory::Get();
  KeyMaterial material = {.id = id,
                          .key = KeyIn(memory, bytes.first<sm4::kKeyBytes>())};
  if (bytes.size() > sm4::kKeyBytes) {
    material.tweak_key = KeyIn(memory, bytes.last<sm4::kKeyBytes>());
  }
  return std::allocate_shared<KeyMaterial>(LockedAllocator<KeyMaterial>(),
                                           std::move(material));
}

}  // namespace sm4d
