// A Source's text as UTF-8, whatever its byte-order mark says that it was.

#ifndef CLIENT_CLI_TEXT_SOURCE_H_
#define CLIENT_CLI_TEXT_SOURCE_H_

#include <algorithm>

#include "client/cpp/streams.h"
#include "common/base/limits.h"
#include "common/text/text_reader.h"

namespace sm4d::cli {

// Gives TextReader the bytes of `source`, which must outlive the result.
inline TextReader::Source PiecesOf(Source& source) {
  return [&source, buffer = SecretBytes()]() mutable -> absl::StatusOr<Bytes> {
    buffer.resize(256 * kKibibyte);
    SM4D_ASSIGN_OR_RETURN(const size_t size, source.Read(buffer));
    return Bytes(buffer).first(size);
  };
}

class TextSource : public Source {
 public:
  explicit TextSource(Source& bytes)
      : bytes_(bytes), text_(PiecesOf(bytes), "the input") {}

  absl::StatusOr<size_t> Read(MutableBytes buffer) override {
    SM4D_ASSIGN_OR_RETURN(const std::string_view text, text_.Peek(1));
    const size_t size = std::min(text.size(), buffer.size());
    std::copy_n(text.begin(), size, buffer.begin());
    text_.Skip(size);
    return size;
  }

  void Interrupt() override { bytes_.Interrupt(); }
  bool MayStall() const override { return bytes_.MayStall(); }

 private:
  Source& bytes_;
  TextReader text_;
};

}  // namespace sm4d::cli

#endif  // CLIENT_CLI_TEXT_SOURCE_H_
