// One object on its way through the daemon, in either direction.

#ifndef SERVER_SERVICES_OBJECT_STREAM_H_
#define SERVER_SERVICES_OBJECT_STREAM_H_

#include <memory>
#include <string>

#include "server/format/object.h"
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
               const StreamResources& resources, StreamPeer& peer,
               StreamSlots::Slot slot);

 private:
  enum class Phase : uint8_t { kNeedsHeader, kHeaderRunning, kBody };

  absl::Status Cut() override;
  bool WantsInput() override;

  absl::Status StartHeader();
  absl::Status FinishHeader(HeaderWork& work);
  absl::Status CutChunks();

  const ObjectRequest request_;
  Phase phase_ = Phase::kNeedsHeader;
  std::shared_ptr<const ChunkKey> key_;
  uint64_t next_chunk_ = 0;
};

}  // namespace sm4d

#endif  // SERVER_SERVICES_OBJECT_STREAM_H_
