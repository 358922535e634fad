// Opens object streams, within their limit.

#ifndef SERVER_SERVICE_OBJECT_SERVICE_H_
#define SERVER_SERVICE_OBJECT_SERVICE_H_

#include <atomic>
#include <memory>
#include <utility>

#include "server/service/object_stream.h"

namespace sm4d {

class ObjectService {
 public:
  ObjectService(const StreamResources& resources, size_t max_streams)
      : resources_(resources), max_streams_(max_streams) {}

  // `peer` must last until the stream calls its Finish.
  absl::StatusOr<std::shared_ptr<ObjectStream>> Open(StreamRequest request,
                                                     StreamPeer& peer) {
    SM4D_RETURN_IF_ERROR(CheckContext(AsBytes(request.context)));
    const size_t others = open_streams_++;
    std::shared_ptr<void> slot(nullptr, [this](void*) { --open_streams_; });
    if (others >= max_streams_) {
      return Error(Code::kResourceExhausted,
                   "the daemon has {} streams open, which is its limit; try "
                   "again later",
                   max_streams_);
    }
    return std::make_shared<ObjectStream>(std::move(request), resources_, peer,
                                          std::move(slot));
  }

  size_t open_streams() const { return open_streams_; }

 private:
  const StreamResources resources_;
  const size_t max_streams_;
  std::atomic<size_t> open_streams_ = 0;
};

}  // namespace sm4d

#endif  // SERVER_SERVICE_OBJECT_SERVICE_H_
