// Working through one batch of a job's plan.

#ifndef SERVER_JOBS_TRANSFORM_BATCH_WORK_H_
#define SERVER_JOBS_TRANSFORM_BATCH_WORK_H_

#include <functional>
#include <span>
#include <vector>

#include "server/jobs/transform/item.h"

namespace sm4d {

struct BatchResult {
  uint64_t number = 0;
  JobCounts counts;
  // Each with its error.
  std::vector<JobEntry> failures;
};

struct BatchTools {
  const RunFacts& run;
  StoreNotes& source_notes;
  StoreNotes& destination_notes;
  Workbench& bench;
  Pace pace;
  // The keys as they stand now, if the job may go on.
  std::function<absl::StatusOr<KeyAccess>()> authorize;
};

// An error is one that stops the whole job. `result` then has what was done.
absl::Status WorkBatch(std::span<const JobEntry> entries,
                       const BatchTools& tools, BatchResult& result);

// Decrypts a migration's sample, and compares it with its known plaintext.
absl::Status CheckSample(JobEntry sample, const BatchTools& tools);

}  // namespace sm4d

#endif  // SERVER_JOBS_TRANSFORM_BATCH_WORK_H_
