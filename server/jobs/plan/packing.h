// A job's values as the database holds them: their fields in a fixed order, a
// number as a varint and a text or list after its length. A later version may
// only add fields at the end of a JobSpec or a JobCounts.

#ifndef SERVER_JOBS_PLAN_PACKING_H_
#define SERVER_JOBS_PLAN_PACKING_H_

#include <string>
#include <string_view>
#include <vector>

#include "common/base/status.h"
#include "server/jobs/plan/entry.h"
#include "server/jobs/plan/job.h"

namespace sm4d {

std::string Pack(const JobSpec& spec);
std::string Pack(const JobCounts& counts);
// Joined, these unpack as a list.
std::string Pack(const JobEntry& entry);

absl::Status Unpack(std::string_view packed, JobSpec& spec);
absl::Status Unpack(std::string_view packed, JobCounts& counts);
// Appends.
absl::Status Unpack(std::string_view packed, std::vector<JobEntry>& entries);

}  // namespace sm4d

#endif  // SERVER_JOBS_PLAN_PACKING_H_
