// Wrapping objects' data keys under other keys.

#ifndef SERVER_JOBS_TRANSFORM_REWRAP_H_
#define SERVER_JOBS_TRANSFORM_REWRAP_H_

#include <span>

#include "common/format/key_material.h"
#include "server/jobs/transform/cipher_queue.h"

namespace sm4d {

struct HeaderRewrap {
  KeyLease from;
  KeyLease to;
  // The old one and then, if `result` is OK, the new.
  ObjectHeader header;
  absl::Status result;
};

// Each new header is opened again and compared. An error is the engine's.
absl::Status RewrapHeaders(std::span<HeaderRewrap> headers, CipherQueue& queue);

}  // namespace sm4d

#endif  // SERVER_JOBS_TRANSFORM_REWRAP_H_
