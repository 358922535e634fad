// Ciphertext that may have been stored as hex or Base64.

#ifndef SERVER_JOBS_TRANSFORM_DECODING_H_
#define SERVER_JOBS_TRANSFORM_DECODING_H_

#include <string>

#include "common/text/text_reader.h"
#include "server/jobs/plan/job.h"
#include "server/stores/store.h"

namespace sm4d {

// Text may have white space anywhere. Hex may be in either case;
// Base64 may be URL-safe, and may lack its padding.
class DecodingReader {
 public:
  DecodingReader(StoredObject& stored, SourceEncoding encoding);

  // No more than this is still to come.
  uint64_t most_bytes() const;
  // Short only at the end.
  absl::StatusOr<size_t> Read(MutableBytes buffer);
  // After a Read.
  bool is_at_end() const { return most_bytes() == 0; }

 private:
  absl::Status DecodeMore();

  StoredObject& stored_;
  const SourceEncoding encoding_;
  uint64_t offset_ = 0;
  std::string block_;
  // It is left with nothing unread.
  TextReader text_;
  // Less than one group of digits.
  std::string digits_;
  std::string decoded_;
  size_t taken_ = 0;
};

}  // namespace sm4d

#endif  // SERVER_JOBS_TRANSFORM_DECODING_H_
