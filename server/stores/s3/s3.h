// Stores in S3, through the AWS SDK.

#ifndef SERVER_STORES_S3_S3_H_
#define SERVER_STORES_S3_S3_H_

#include <memory>

#include "server/stores/options.h"
#include "server/stores/store.h"

namespace sm4d {

// Makes no request until the store is used.
absl::StatusOr<std::unique_ptr<Store>> OpenS3Store(const StoreOptions& options);

}  // namespace sm4d

#endif  // SERVER_STORES_S3_S3_H_
