// Ciphertext that may have been stored as hex or Base64.

#ifndef SERVER_JOBS_TRANSFORM_DECODING_H_
#define SERVER_JOBS_TRANSFORM_DECODING_H_

#include <string>

#include "common/format/raw_cipher.h"
#include "common/text/text_reader.h"
#include "server/stores/store.h"

namespace sm4d {

// Text is as CiphertextDecoder takes it, in any character set that has a mark.
class DecodingReader {
 public:
  DecodingReader(StoredObject& stored, const RawCipher& cipher);

  // No more than this is still to come.
  uint64_t most_bytes() const;
  // Short only at the end.
  absl::StatusOr<size_t> Read(MutableBytes buffer);
  // After a Read.
  bool is_at_end() const { return most_bytes() == 0; }
  size_t line_bytes() const { return decoder_.line_bytes(); }

 private:
  absl::Status DecodeMore();
  absl::Status CheckStart();

  StoredObject& stored_;
  const Encoding encoding_;
  uint64_t offset_ = 0;
  std::string block_;
  // It is left with nothing unread.
  TextReader text_;
  CiphertextDecoder decoder_;
  bool has_checked_start_ = false;
  std::string decoded_;
  size_t taken_ = 0;
};

}  // namespace sm4d

#endif  // SERVER_JOBS_TRANSFORM_DECODING_H_
