// Memory that is filled, and then sent with no further copy.

#ifndef CLIENT_CPP_MESSAGE_BUFFER_H_
#define CLIENT_CPP_MESSAGE_BUFFER_H_

#include <absl/strings/cord.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "common/base/bytes.h"

namespace sm4d {

class MessageBuffer {
 public:
  enum class Holds : uint8_t { kCiphertext, kPlaintext };

  // The bytes are not cleared. Plaintext is wiped once nothing shares it.
  MessageBuffer(size_t size, Holds holds)
      : memory_(new uint8_t[size],
                Release{holds == Holds::kPlaintext ? size : 0}),
        size_(size) {}

  MutableBytes bytes() const { return {memory_.get(), size_}; }

  absl::Cord ToCord() && {
    const std::string_view text = AsText(bytes());
    return absl::MakeCordFromExternal({text.data(), text.size()},
                                      [memory = std::move(memory_)] {});
  }

 private:
  struct Release {
    void operator()(uint8_t* memory) const {
      sm4::Wipe(memory, secret_bytes);
      delete[] memory;
    }
    size_t secret_bytes;
  };

  std::unique_ptr<uint8_t[], Release> memory_;
  size_t size_;
};

// `out` has room for all of `data`.
inline void CopyCord(const absl::Cord& data, uint8_t* out) {
  for (const auto part : data.Chunks()) {
    out = std::ranges::copy(AsBytes({part.data(), part.size()}), out).out;
  }
}

}  // namespace sm4d

#endif  // CLIENT_CPP_MESSAGE_BUFFER_H_
