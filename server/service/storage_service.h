// Ranges of objects, and sectors of disks.

#ifndef SERVER_SERVICE_STORAGE_SERVICE_H_
#define SERVER_SERVICE_STORAGE_SERVICE_H_

#include "server/service/stream.h"

namespace sm4d {

class StorageService {
 public:
  explicit StorageService(const StreamResources& /*resources*/) {}
};

}  // namespace sm4d

#endif  // SERVER_SERVICE_STORAGE_SERVICE_H_
