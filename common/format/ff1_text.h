// Text as FF1's numerals, and back. docs/formats.md defines the mapping.

#ifndef COMMON_FORMAT_FF1_TEXT_H_
#define COMMON_FORMAT_FF1_TEXT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/status.h"

namespace sm4d {

inline constexpr size_t kMaxAlphabetCharacters = 32'768;

// One value, taken apart. It borrows the value's prefix and suffix.
struct Ff1Text {
  Bytes prefix;
  Bytes suffix;
  // The hidden characters, as an sm4::Job takes them.
  SecretBytes numerals;
  std::string tweak;
};

// No hidden character steers a branch or an address. Their number does, as do
// the sizes of the input and the output in bytes.
class Ff1Format {
 public:
  // An empty alphabet stands for the decimal digits.
  static absl::StatusOr<Ff1Format> Make(std::string_view alphabet,
                                        size_t keep_prefix, size_t keep_suffix);

  uint16_t radix() const { return radix_; }

  absl::StatusOr<Ff1Text> Split(Bytes value, Bytes context) const;
  void AppendJoined(const Ff1Text& text, std::string& output) const;

 private:
  // Neighbours in the alphabet whose UTF-8, read as a number, goes up by one.
  struct Run {
    uint32_t first;
    uint32_t count;
    uint32_t first_numeral;
  };

  Ff1Format() = default;

  std::vector<Run> runs_;
  uint16_t radix_ = 0;
  size_t fewest_hidden_ = 0;
  size_t keep_prefix_ = 0;
  size_t keep_suffix_ = 0;
};

}  // namespace sm4d

#endif  // COMMON_FORMAT_FF1_TEXT_H_
