// Digests of one object's plaintext.

#ifndef SERVER_JOBS_TRANSFORM_DIGESTS_H_
#define SERVER_JOBS_TRANSFORM_DIGESTS_H_

#include <memory>
#include <string>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/status.h"
#include "server/jobs/plan/entry.h"

struct evp_md_ctx_st;

namespace sm4d {

class Digests {
 public:
  // Finish fails unless the plaintext has those that `entry` gives.
  absl::Status Expect(const JobEntry& entry);
  // Finish sets `sha256`.
  absl::Status KeepSha256(std::string& sha256);

  absl::Status Add(Bytes plaintext);
  absl::Status Finish();

 private:
  struct Running {
    const char* algorithm;
    std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> state;
    // One of these two.
    const std::string* expected;
    std::string* kept;
  };

  absl::Status Start(const char* algorithm, const std::string* expected,
                     std::string* kept);

  std::vector<Running> running_;
};

}  // namespace sm4d

#endif  // SERVER_JOBS_TRANSFORM_DIGESTS_H_
