// Finding the objects that a job is to work on, and cutting them into tasks.

#ifndef SERVER_JOBS_PLAN_PLANNER_H_
#define SERVER_JOBS_PLAN_PLANNER_H_

#include <filesystem>
#include <functional>
#include <string>

#include "server/jobs/plan/manifest.h"
#include "server/jobs/plan/resolved_job.h"

namespace sm4d {

struct PlannedTask {
  // Packed entries, with their names in the store.
  std::string entries;
  uint64_t objects = 0;
  uint64_t bytes = 0;
};

struct PlannerContext {
  const ResolvedJob& job;
  StoreNotes& notes;
  // Used if the job has a manifest.
  ManifestBytes manifest;
  // A file that it may make, which has no name for long.
  std::filesystem::path scratch;
  std::function<absl::Status(PlannedTask)> add;
  // Asked now and then.
  std::function<absl::Status()> may_go_on;
};

// In bounded memory. Gives the entry of the job's sample, if it has one.
absl::StatusOr<JobEntry> PlanJob(const PlannerContext& tools);

// Whether --exclude leaves out a name below the prefix.
bool IsExcluded(const JobSpec& spec, std::string_view name);

}  // namespace sm4d

#endif  // SERVER_JOBS_PLAN_PLANNER_H_
