// For a build without the AWS SDK.

#include "server/stores/s3/s3.h"

namespace sm4d {

absl::StatusOr<std::unique_ptr<Store>> OpenS3Store(
    const StoreOptions& /*options*/) {
  return Error(Code::kUnimplemented,
               "this sm4d was built without S3; build it with -DSM4D_S3=ON");
}

}  // namespace sm4d
