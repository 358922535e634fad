// Starting and following batch jobs. jobs.proto describes each call.

#ifndef CLIENT_CPP_JOB_CLIENT_H_
#define CLIENT_CPP_JOB_CLIENT_H_

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "client/cpp/client.h"
#include "sm4d/v1/jobs.pb.h"

namespace sm4d {

bool HasEnded(const v1::Job& job);

// Thread-safe. A call that finds the daemon busy is made again, for a minute.
class JobClient {
 public:
  explicit JobClient(const Client& client) : connection_(client.connection()) {}

  // Returns the id to put in a JobSpec.
  absl::StatusOr<std::string> UploadManifest(const File& file) const;

  // These three return at once, and the job goes on in the daemon.
  absl::StatusOr<v1::Job> Start(const v1::JobSpec& spec) const;
  absl::StatusOr<v1::Job> Resume(std::string_view id) const;
  absl::StatusOr<v1::Job> Cancel(std::string_view id) const;

  // Returns as soon as the job has ended, or else after `wait`, which is at
  // most a minute.
  absl::StatusOr<v1::Job> Get(std::string_view id,
                              std::chrono::milliseconds wait = {}) const;
  // Newest first.
  absl::StatusOr<std::vector<v1::Job>> List() const;

  absl::StatusOr<std::vector<v1::JobFailure>> FirstFailures(std::string_view id,
                                                            size_t count) const;
  // All the failures, as a manifest.
  absl::Status WriteReport(std::string_view id, v1::ReportFormat format,
                           const File& file) const;

 private:
  std::shared_ptr<Connection> connection_;
};

}  // namespace sm4d

#endif  // CLIENT_CPP_JOB_CLIENT_H_
