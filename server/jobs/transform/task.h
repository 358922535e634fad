// Working through one task of a job's plan.

#ifndef SERVER_JOBS_TRANSFORM_TASK_H_
#define SERVER_JOBS_TRANSFORM_TASK_H_

#include <functional>
#include <span>
#include <vector>

#include "server/jobs/transform/worker_context.h"

namespace sm4d {

struct TaskResult {
  uint64_t number = 0;
  JobCounts counts;
  // Each with its error.
  std::vector<JobEntry> failures;
};

struct TaskContext {
  const RunContext& run;
  StoreNotes& source_notes;
  StoreNotes& destination_notes;
  CipherQueue& queue;
  Pace pace;
  // The keys as they stand now, if the job may go on.
  std::function<absl::StatusOr<KeyAccess>()> authorize;
};

// An error is one that stops the whole job. `result` then has what was done.
absl::Status WorkTask(std::span<const JobEntry> entries,
                      const TaskContext& task, TaskResult& result);

// Decrypts a migration's sample, and compares it with its known plaintext.
absl::Status CheckSample(JobEntry sample, const TaskContext& task);

}  // namespace sm4d

#endif  // SERVER_JOBS_TRANSFORM_TASK_H_
