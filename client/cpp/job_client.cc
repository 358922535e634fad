#include "client/cpp/job_client.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <thread>

#include "client/cpp/connection.h"
#include "client/cpp/pages.h"
#include "common/base/limits.h"
#include "sm4d/v1/jobs.grpc.pb.h"

namespace sm4d {
namespace {

using Jobs = v1::JobService::Stub;

auto CallUntilAdmitted(Connection& connection, auto method,
                       const auto& request) {
  for (int tries_left = 240;; --tries_left) {
    auto response = connection.Call(method, request);
    if (tries_left == 0 || !IsOverloaded(response.status())) return response;
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
  }
}

absl::StatusOr<v1::Job> CallForJob(Connection& connection, auto method,
                                   const auto& request) {
  SM4D_ASSIGN_OR_RETURN(const auto response,
                        CallUntilAdmitted(connection, method, request));
  return response.job();
}

// Protobuf would refuse text that is not UTF-8, and say less about why.
template <typename Request>
absl::StatusOr<Request> AboutJob(std::string_view id) {
  if (!std::ranges::all_of(id, absl::ascii_isgraph)) {
    return Error(Code::kInvalidArgument,
                 "{} is not a job's id; see `sm4ctl job list`", Quoted(id));
  }
  Request request;
  request.set_id(id);
  return request;
}

}  // namespace

bool HasEnded(const v1::Job& job) {
  return job.state() != v1::JOB_STATE_LISTING &&
         job.state() != v1::JOB_STATE_RUNNING;
}

absl::StatusOr<std::string> JobClient::UploadManifest(const File& file) const {
  v1::UploadManifestRequest request;
  while (true) {
    std::string& data = *request.mutable_data();
    data.resize(kMebibyte);
    SM4D_ASSIGN_OR_RETURN(const size_t size,
                          file.ReadFull(AsMutableBytes(data)));
    data.resize(size);
    request.set_last(size < kMebibyte);
    SM4D_ASSIGN_OR_RETURN(
        const auto response,
        CallUntilAdmitted(*connection_, &Jobs::UploadManifest, request));
    if (request.last()) return response.manifest_id();
    request.set_upload_id(response.upload_id());
    request.set_part(request.part() + 1);
  }
}

absl::StatusOr<v1::Job> JobClient::Start(const v1::JobSpec& spec) const {
  for (const std::string& key : {spec.key_name(), spec.legacy().key_name()}) {
    if (!key.empty()) SM4D_RETURN_IF_ERROR(NameForWire(key).status());
  }
  v1::StartJobRequest request;
  *request.mutable_spec() = spec;
  return CallForJob(*connection_, &Jobs::StartJob, request);
}

absl::StatusOr<v1::Job> JobClient::Resume(std::string_view id) const {
  SM4D_ASSIGN_OR_RETURN(const auto request, AboutJob<v1::ResumeJobRequest>(id));
  return CallForJob(*connection_, &Jobs::ResumeJob, request);
}

absl::StatusOr<v1::Job> JobClient::Cancel(std::string_view id) const {
  SM4D_ASSIGN_OR_RETURN(const auto request, AboutJob<v1::CancelJobRequest>(id));
  return CallForJob(*connection_, &Jobs::CancelJob, request);
}

absl::StatusOr<v1::Job> JobClient::Get(std::string_view id,
                                       std::chrono::milliseconds wait) const {
  SM4D_ASSIGN_OR_RETURN(auto request, AboutJob<v1::GetJobRequest>(id));
  request.set_wait_milliseconds(wait.count());
  return CallForJob(*connection_, &Jobs::GetJob, request);
}

absl::StatusOr<std::vector<v1::Job>> JobClient::List() const {
  return AllPages<v1::Job>(
      *connection_, &Jobs::ListJobs,
      [](const auto& page) -> auto& { return page.jobs(); });
}

absl::StatusOr<std::vector<v1::JobFailure>> JobClient::FirstFailures(
    std::string_view id, size_t count) const {
  SM4D_ASSIGN_OR_RETURN(auto request, AboutJob<v1::ListJobFailuresRequest>(id));
  std::vector<v1::JobFailure> failures;
  do {
    SM4D_ASSIGN_OR_RETURN(
        const auto page,
        CallUntilAdmitted(*connection_, &Jobs::ListJobFailures, request));
    failures.insert(failures.end(), page.failures().begin(),
                    page.failures().end());
    request.set_page_token(page.next_page_token());
  } while (failures.size() < count && !request.page_token().empty());
  failures.resize(std::min(count, failures.size()));
  return failures;
}

absl::Status JobClient::WriteReport(std::string_view id,
                                    v1::ReportFormat format,
                                    const File& file) const {
  SM4D_ASSIGN_OR_RETURN(auto request, AboutJob<v1::ListJobFailuresRequest>(id));
  request.set_format(format);
  do {
    SM4D_ASSIGN_OR_RETURN(
        const auto page,
        CallUntilAdmitted(*connection_, &Jobs::ListJobFailures, request));
    SM4D_RETURN_IF_ERROR(file.Write(AsBytes(page.report())));
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return absl::OkStatus();
}

}  // namespace sm4d
