// One object on its way through the daemon, in either direction.

#ifndef SERVER_SERVICES_OBJECT_STREAM_H_
#define SERVER_SERVICES_OBJECT_STREAM_H_

#include <memory>
#include <string>

#include "server/services/stream.h"

namespace sm4d {

struct ObjectRequest {
  Direction direction;
  // To encrypt.
  std::string key_name;
  std::string context;
};

// After the header, each piece is a run of whole chunks.
class ObjectStream : public Stream {
 public:
  ObjectStream(Call call, ObjectRequest request,
               const StreamResources& resources, StreamPeer& peer);

 private:
  absl::Status Cut() override;
  bool WantsInput() override;

  absl::Status CutHeader();
  absl::Status CutChunks();

  const ObjectRequest request_;
  // Null until the header is done.
  std::shared_ptr<const ChunkKey> key_;
  uint64_t next_chunk_ = 0;
};

}  // namespace sm4d

#endif  // SERVER_SERVICES_OBJECT_STREAM_H_
