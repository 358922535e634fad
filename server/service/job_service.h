// Starting, watching and stopping batch jobs. jobs.proto explains each call.

#ifndef SERVER_SERVICE_JOB_SERVICE_H_
#define SERVER_SERVICE_JOB_SERVICE_H_

#include <chrono>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "server/jobs/job.h"
#include "server/jobs/manifest.h"
#include "server/service/call.h"

namespace sm4d {

struct ManifestPart {
  std::string upload_id;
  uint32_t number = 0;
  Bytes data;
  bool is_last = false;
};

struct ManifestUpload {
  std::string upload_id;
  std::string manifest_id;
};

template <typename T>
struct JobPage {
  std::vector<T> items;
  std::string next_token;
};

struct FailurePage : JobPage<JobEntry> {
  std::string report;
};

// Thread-safe. No call waits for a database or a store on the caller's thread.
class JobService {
 public:
  void UploadManifest(Call call, ManifestPart part,
                      Reply<ManifestUpload> reply);
  void Start(Call call, JobSpec spec, Reply<JobRecord> reply);
  void Get(Call call, std::string id, std::chrono::milliseconds wait,
           Reply<JobRecord> reply);
  void List(Call call, std::string page_token, Reply<JobPage<JobRecord>> reply);
  void Resume(Call call, std::string id, Reply<JobRecord> reply);
  void Cancel(Call call, std::string id, Reply<JobRecord> reply);
  void ListFailures(Call call, std::string id, std::string page_token,
                    ReportFormat format, Reply<FailurePage> reply);

  void ListBatches(Call call, std::string id, std::string page_token,
                   Reply<JobPage<uint64_t>> reply);
  void RunBatch(Call call, std::string id, uint64_t batch,
                Reply<std::monostate> reply);
  void Finish(Call call, std::string id, Reply<JobRecord> reply);
};

}  // namespace sm4d

#endif  // SERVER_SERVICE_JOB_SERVICE_H_
