// What S3's errors mean.

#ifndef SERVER_STORES_S3_ERRORS_H_
#define SERVER_STORES_S3_ERRORS_H_

#include <aws/s3/S3Errors.h>

#include <string_view>

#include "common/base/status.h"

namespace sm4d {

// Whether the same request could succeed later.
bool MayPass(const Aws::S3::S3Error& error);
bool IsTimeout(const Aws::S3::S3Error& error);
bool IsDenied(const Aws::S3::S3Error& error);
// The server has no such request.
bool IsUnsupported(const Aws::S3::S3Error& error);
// The object, version or upload is not there, though the bucket may be.
bool IsMissing(const Aws::S3::S3Error& error);

absl::Status ChangedInS3();

// Leaves out the server's own words, which may quote a request's credentials.
absl::Status StatusOfS3Error(const Aws::S3::S3Error& error,
                             std::string_view bucket,
                             std::string_view permission);

}  // namespace sm4d

#endif  // SERVER_STORES_S3_ERRORS_H_
