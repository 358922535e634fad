// Opens object streams.

#ifndef SERVER_SERVICES_OBJECT_SERVICE_H_
#define SERVER_SERVICES_OBJECT_SERVICE_H_

#include <memory>
#include <utility>

#include "server/services/object_stream.h"

namespace sm4d {

class ObjectService {
 public:
  explicit ObjectService(const StreamResources& resources)
      : resources_(resources) {}

  // `peer` must last until the stream calls its Finish.
  absl::StatusOr<std::shared_ptr<Stream>> Open(Call call, ObjectRequest request,
                                               StreamPeer& peer) {
    SM4D_RETURN_IF_ERROR(CheckContext(AsBytes(request.context)));
    return std::make_shared<ObjectStream>(std::move(call), std::move(request),
                                          resources_, peer);
  }

 private:
  const StreamResources resources_;
};

}  // namespace sm4d

#endif  // SERVER_SERVICES_OBJECT_SERVICE_H_
