// Old ciphertext that was stored as hex or Base64.

#include <absl/strings/escaping.h>

#include <algorithm>
#include <utility>

#include "common/base/limits.h"
#include "server/jobs/transform/decoding.h"
#include "tests/fuzz/targets.h"

namespace sm4d::fuzz {
namespace {

class StoredText : public StoredObject {
 public:
  explicit StoredText(std::string text) : text_(std::move(text)) {
    size = text_.size();
  }

  absl::Status ReadAt(uint64_t offset, MutableBytes buffer) override {
    Require(offset + buffer.size() <= size, "nothing is read past the end");
    std::ranges::copy(AsBytes(text_).subspan(offset, buffer.size()),
                      buffer.begin());
    return absl::OkStatus();
  }

 private:
  std::string text_;
};

absl::StatusOr<std::string> Decoded(std::string text, Encoding encoding,
                                    size_t piece_bytes) {
  StoredText stored(std::move(text));
  DecodingReader reader(stored, {.format = {.encoding = encoding}});
  std::string whole;
  std::string piece(piece_bytes, '\0');
  while (!reader.is_at_end()) {
    const uint64_t most = reader.most_bytes();
    SM4D_ASSIGN_OR_RETURN(const size_t count,
                          reader.Read(AsMutableBytes(piece)));
    Require(count + reader.most_bytes() <= most, "no more comes than was said");
    Require(count == piece_bytes || reader.is_at_end(),
            "only the last read is short");
    whole.append(piece, 0, count);
  }
  return whole;
}

}  // namespace

void FuzzEncodedSource(Bytes input) {
  using enum Encoding;
  const std::string text(AsText(input));
  for (const Encoding encoding : {kHex, kBase64}) {
    const auto decoded = Decoded(text, encoding, 3);
    if (!Accepted(decoded.status())) continue;
    Require(Must(Decoded(text, encoding, 4096)) == *decoded,
            "the size of the reads does not matter");
  }
  if (text.starts_with("Salted__")) return;
  // The reader takes 64 KiB at a time, so this cuts the digits somewhere. It is
  // too slow to do for every input.
  const bool is_cut = std::hash<std::string>()(text) % 16 == 0;
  const std::string spaces(is_cut ? 64 * kKibibyte - text.size() % 97 : 0, ' ');
  const std::pair<Encoding, std::string> sources[] = {
      {kHex, absl::BytesToHexString(text)},
      {kWrappedBase64, absl::Base64Escape(text)},
      {kWrappedBase64, absl::WebSafeBase64Escape(text)}};
  for (const auto& [encoding, digits] : sources) {
    Require(Must(Decoded(spaces + digits + "\r\n", encoding, 16)) == text,
            "what Abseil encodes is decoded");
  }
}

}  // namespace sm4d::fuzz
