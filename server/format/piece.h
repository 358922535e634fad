// The work on one piece of a stream, whatever its format.

#ifndef SERVER_FORMAT_PIECE_H_
#define SERVER_FORMAT_PIECE_H_

#include <absl/strings/cord.h>

#include <cstdint>
#include <utility>

#include "server/engine/buffer_pool.h"
#include "server/engine/engine.h"

namespace sm4d {

enum class Direction : uint8_t { kEncrypt, kDecrypt };

struct PieceBatch : Batch {
  // Once the Jobs have run. If any of them failed, nothing is released.
  virtual absl::StatusOr<absl::Cord> TakeOutput() = 0;
};

// The first `size` bytes of `buffer`, which goes back once nothing shares them.
inline absl::Cord CordOwning(BufferPool::Buffer buffer, size_t size) {
  const std::string_view text = AsText(buffer.bytes().first(size));
  return absl::MakeCordFromExternal({text.data(), text.size()},
                                    [owner = std::move(buffer)] {});
}

}  // namespace sm4d

#endif  // SERVER_FORMAT_PIECE_H_
