// Reading a key from a file as people save it. The user always names the
// encoding: the same 16 characters can be a text key or half of a hex one.

#ifndef COMMON_TEXT_KEY_FILE_H_
#define COMMON_TEXT_KEY_FILE_H_

#include <cstdint>

#include "common/base/bytes.h"
#include "common/base/file.h"
#include "common/base/limits.h"
#include "common/base/purpose.h"

namespace sm4d {

// All but kBinary are text, as DecodeText reads it.
enum class KeyEncoding : uint8_t {
  // Either case. White space, "0x" and the separators : , - are passed over.
  kHex,
  // Either alphabet, padded or not. White space is passed over.
  kBase64,
  // The text's UTF-8 bytes, less one final line ending.
  kText,
  // The same at any length, XORed 16 bytes at a time into one key.
  kFoldedText,
  kBinary,
};

inline constexpr size_t kMaxKeyFileBytes = 64 * kKibibyte;

// The file's bytes. Refuses one far too large to be a key.
absl::StatusOr<SecretBytes> ReadKeyFile(const File& file);

// In these two, an error never repeats the contents.
// Timing: branches tell digits from separators, but not one digit from another.

// `text` is UTF-8 already, and is read as for kHex.
absl::StatusOr<SecretBytes> DecodeHex(Bytes text);
// Fails unless the key has `size` bytes.
absl::StatusOr<SecretBytes> DecodeKey(Bytes contents, KeyEncoding encoding,
                                      KeySizes sizes);

// The root key, and then any former ones.
using RootKeys = std::vector<SecretBytes>;

// One key a line, in hex. An error never repeats the text.
absl::StatusOr<RootKeys> ParseRootKeys(Bytes contents);

}  // namespace sm4d

#endif  // COMMON_TEXT_KEY_FILE_H_
