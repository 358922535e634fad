// Reading a key from a file as people save it. The user always names the
// encoding: the same 16 characters can be a text key or half of a hex one.

#ifndef COMMON_KEY_FILE_H_
#define COMMON_KEY_FILE_H_

#include <cstdint>

#include "common/bytes.h"
#include "common/file.h"

namespace sm4d {

// All but kBinary may be UTF-8 or UTF-16, with or without a byte-order mark.
enum class KeyEncoding : uint8_t {
  // Either case. White space, "0x" and the separators : , - are passed over.
  kHex,
  // Either alphabet, padded or not. White space is passed over.
  kBase64,
  // The text's UTF-8 bytes, less one final line ending.
  kText,
  kBinary,
};

// UTF-8 or UTF-16 text as UTF-8, with no byte-order mark.
SecretBytes Utf8Text(Bytes text);

// The file's bytes. Refuses one far too large to be a key.
absl::StatusOr<SecretBytes> ReadKeyFile(const File& file);

// Fails unless the key has `size` bytes. An error never repeats the contents.
// Timing: branches tell digits from separators, but not one digit from another.
absl::StatusOr<SecretBytes> DecodeKey(Bytes contents, KeyEncoding encoding,
                                      size_t size);

}  // namespace sm4d

#endif  // COMMON_KEY_FILE_H_
