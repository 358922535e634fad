// Listing a bucket, a page at a time.

#ifndef SERVER_STORES_S3_LISTING_H_
#define SERVER_STORES_S3_LISTING_H_

#include <string>
#include <string_view>

#include "server/stores/s3/bucket.h"
#include "server/stores/store.h"

namespace sm4d {

// As Store::List.
absl::Status ListS3(S3Bucket& bucket, std::string_view prefix,
                    bool with_noncurrent, const Store::Visitor& visit);

absl::StatusOr<bool> HasKeyStartingWith(S3Bucket& bucket,
                                        const std::string& start);

// The version id of a marker that hides `key`. Empty if none can be seen.
absl::StatusOr<std::string> DeleteMarkerOf(S3Bucket& bucket,
                                           const std::string& key);

// Listings are asked to encode keys, as XML cannot hold every character.
std::string DecodeKey(const std::string& key, s3::EncodingType encoding);
// For a server that does not say where its next page begins.
absl::Status EndlessListing();

}  // namespace sm4d

#endif  // SERVER_STORES_S3_LISTING_H_
