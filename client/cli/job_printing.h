// Jobs, for a person and as JSON.

#ifndef CLIENT_CLI_JOB_PRINTING_H_
#define CLIENT_CLI_JOB_PRINTING_H_

#include <span>
#include <string>

#include "client/cli/printing.h"
#include "client/cli/progress.h"
#include "sm4d/v1/jobs.pb.h"

namespace sm4d::cli {

absl::Status PrintJob(const Printer& printer, const v1::Job& job,
                      std::span<const v1::JobFailure> first_failures);
absl::Status PrintJobs(const Printer& printer, std::span<const v1::Job> jobs);

void ShowProgress(const v1::Job& job, ProgressLine& line);

// For a job that has ended: OK if it is done, or else the cause and the way on.
// `report` is the file that its failures were saved in, if any.
absl::Status OutcomeOf(const v1::Job& job, std::string_view report);

}  // namespace sm4d::cli

#endif  // CLIENT_CLI_JOB_PRINTING_H_
