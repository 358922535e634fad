// sm4ctl job.

#include <absl/strings/match.h>
#include <openssl/evp.h>

#include "client/cli/command.h"
#include "client/cli/files.h"
#include "client/cli/interrupts.h"
#include "client/cli/job_flags.h"
#include "client/cli/job_printing.h"
#include "client/cpp/job_client.h"
#include "common/base/limits.h"
#include "common/program/program.h"

namespace sm4d::cli {
namespace {

constexpr size_t kFailuresFetched = 100;

struct JobCommandFlags {
  JobFlags run;
  std::string id;
  std::string report;
  std::string format;
  bool detach = false;
};

// Opened before the job starts, so that a bad path is refused in good time.
class ReportFile {
 public:
  // Null if `path` is empty.
  static absl::StatusOr<std::unique_ptr<ReportFile>> Open(
      const std::string& path, std::string_view format = "") {
    if (path.empty()) return nullptr;
    SM4D_ASSIGN_OR_RETURN(File no_input, OpenInput("/dev/null"));
    std::unique_ptr<ReportFile> report(new ReportFile(std::move(no_input)));
    SM4D_ASSIGN_OR_RETURN(report->output_,
                          Output::Open(path, 0666, report->no_input_));
    const auto ends_with = [&path](const char* ending) {
      return absl::EndsWithIgnoreCase(path, ending);
    };
    if (format.empty()
            ? ends_with(".jsonl") || ends_with(".ndjson") || ends_with(".json")
            : format == "jsonl") {
      report->format_ = v1::REPORT_FORMAT_JSON_LINES;
    }
    return report;
  }

  absl::Status Save(const JobClient& jobs, std::string_view id) {
    SM4D_RETURN_IF_ERROR(jobs.WriteReport(id, format_, output_->file()));
    return output_->Commit();
  }

 private:
  explicit ReportFile(File no_input) : no_input_(std::move(no_input)) {}

  File no_input_;
  std::unique_ptr<Output> output_;
  v1::ReportFormat format_ = v1::REPORT_FORMAT_CSV;
};

absl::StatusOr<std::string> Sha256OfFile(const std::string& path) {
  SM4D_ASSIGN_OR_RETURN(const File file, OpenInput(path));
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(
      EVP_MD_CTX_new(), EVP_MD_CTX_free);
  bool works = hash && EVP_DigestInit(hash.get(), EVP_sha256()) == 1;
  SecretBytes buffer(kMebibyte);
  for (size_t size = buffer.size(); works && size == buffer.size();) {
    SM4D_ASSIGN_OR_RETURN(size, file.ReadFull(buffer));
    works = EVP_DigestUpdate(hash.get(), buffer.data(), size) == 1;
  }
  std::string digest(32, '\0');
  if (!works || EVP_DigestFinal(hash.get(), AsMutableBytes(digest).data(),
                                nullptr) != 1) {
    return absl::InternalError("OpenSSL could not compute SHA-256");
  }
  return digest;
}

absl::StatusOr<v1::Job> WaitForEnd(const JobClient& jobs, v1::Job job) {
  const std::string id = job.id();
  ProgressLine line;
  // The daemon replies the moment the job ends, however long the wait.
  const std::chrono::milliseconds wait(CanShowProgress() ? 500 : 10'000);
  while (!HasEnded(job)) {
    absl::StatusOr<v1::Job> later = jobs.Get(id, wait);
    if (absl::IsUnavailable(later.status()) ||
        absl::IsCancelled(later.status())) {
      return Error(
          Code::kUnavailable,
          "lost the daemon during job {0}; once sm4d is running, "
          "`sm4ctl job resume {0}` or the same command goes on with it",
          id);
    }
    SM4D_ASSIGN_OR_RETURN(job, std::move(later));
    if (!HasEnded(job) && CanShowProgress()) ShowProgress(job, line);
  }
  return job;
}

absl::Status Summarise(const JobClient& jobs, const Printer& printer,
                       const v1::Job& job) {
  std::vector<v1::JobFailure> failures;
  if (job.counts().failed_objects() > 0) {
    SM4D_ASSIGN_OR_RETURN(failures,
                          jobs.FirstFailures(job.id(), kFailuresFetched));
  }
  return PrintJob(printer, job, failures);
}

bool ReachedEveryObject(const v1::Job& job) {
  return job.state() == v1::JOB_STATE_DONE ||
         (job.state() == v1::JOB_STATE_FAILED && job.error().empty());
}

absl::Status FollowJob(const JobClient& jobs, const Printer& printer,
                       const JobCommandFlags& flags, v1::Job job,
                       ReportFile* report) {
  if (!flags.detach) {
    SetInterruptMessage(fmt::format(
        "job {0} goes on in the daemon; `sm4ctl job cancel {0}` stops it",
        job.id()));
    SM4D_ASSIGN_OR_RETURN(job, WaitForEnd(jobs, std::move(job)));
    SetInterruptMessage(fmt::format(
        "interrupted after job {0} ended; see `sm4ctl job show {0}`",
        job.id()));
  }
  // Any other report would pass for the list of all that is left to do.
  const bool reports = report != nullptr && ReachedEveryObject(job);
  const absl::Status saved =
      reports ? report->Save(jobs, job.id()) : absl::OkStatus();
  SM4D_RETURN_IF_ERROR(Summarise(jobs, printer, job));
  SM4D_RETURN_IF_ERROR(saved);
  if (!HasEnded(job)) return absl::OkStatus();
  return OutcomeOf(job, reports ? flags.report : "");
}

// The manifest may be the only record of its IVs and contexts.
absl::Status CheckReportSparesInputs(const JobCommandFlags& flags) {
  const auto is_report = [&flags](const std::string& path) {
    std::error_code absent;
    return std::filesystem::equivalent(path, flags.report, absent);
  };
  if (is_report(flags.run.sample_path())) {
    return absl::InvalidArgumentError(
        "the report would replace the sample's plaintext; give --report "
        "another file");
  }
  const v1::JobSpec& spec = flags.run.spec();
  const bool leaves_rows_undone = spec.dry_run() || spec.shard_count() > 1 ||
                                  !spec.include().empty() ||
                                  !spec.exclude().empty();
  if (leaves_rows_undone && is_report(flags.run.manifest_path())) {
    return absl::InvalidArgumentError(
        "the report would replace the manifest, though a dry run, a shard or a "
        "filter leaves rows of it undone; give --report another file");
  }
  return absl::OkStatus();
}

absl::Status RunJob(const JobClient& jobs, const Printer& printer,
                    const JobCommandFlags& flags) {
  SM4D_RETURN_IF_ERROR(CheckReportSparesInputs(flags));
  SM4D_ASSIGN_OR_RETURN(const auto report, ReportFile::Open(flags.report));
  v1::JobSpec spec = flags.run.spec();
  if (const std::string& path = flags.run.sample_path(); !path.empty()) {
    SM4D_ASSIGN_OR_RETURN(*spec.mutable_legacy()->mutable_sample_sha256(),
                          Sha256OfFile(path));
  }
  if (const std::string& path = flags.run.manifest_path(); !path.empty()) {
    SM4D_ASSIGN_OR_RETURN(const File manifest, OpenInput(path));
    SM4D_ASSIGN_OR_RETURN(*spec.mutable_manifest_id(),
                          jobs.UploadManifest(manifest));
  }
  SetInterruptMessage(
      "interrupted, but the job may have started; see `sm4ctl job list`");
  SM4D_ASSIGN_OR_RETURN(v1::Job job, jobs.Start(spec));
  return FollowJob(jobs, printer, flags, std::move(job), report.get());
}

absl::Status ResumeJob(const JobClient& jobs, const Printer& printer,
                       const JobCommandFlags& flags) {
  SM4D_ASSIGN_OR_RETURN(const auto report, ReportFile::Open(flags.report));
  SM4D_ASSIGN_OR_RETURN(v1::Job job, jobs.Resume(flags.id));
  return FollowJob(jobs, printer, flags, std::move(job), report.get());
}

absl::Status CancelJob(const JobClient& jobs, const Printer& printer,
                       const JobCommandFlags& flags) {
  SM4D_ASSIGN_OR_RETURN(v1::Job job, jobs.Cancel(flags.id));
  while (!HasEnded(job)) {
    SM4D_ASSIGN_OR_RETURN(job, jobs.Get(flags.id, std::chrono::seconds(10)));
  }
  return Summarise(jobs, printer, job);
}

absl::Status ShowJob(const JobClient& jobs, const Printer& printer,
                     const JobCommandFlags& flags) {
  SM4D_ASSIGN_OR_RETURN(const v1::Job job, jobs.Get(flags.id));
  return Summarise(jobs, printer, job);
}

absl::Status ListJobs(const JobClient& jobs, const Printer& printer,
                      const JobCommandFlags& /*flags*/) {
  SM4D_ASSIGN_OR_RETURN(const std::vector<v1::Job> all, jobs.List());
  return PrintJobs(printer, all);
}

absl::Status ReportOnJob(const JobClient& jobs, const Printer& /*printer*/,
                         const JobCommandFlags& flags) {
  SM4D_ASSIGN_OR_RETURN(
      const auto report,
      ReportFile::Open(
          flags.report.empty() ? std::string(kStandardStream) : flags.report,
          flags.format));
  return report->Save(jobs, flags.id);
}

void AddWaitingFlags(CLI::App& command, JobCommandFlags& flags) {
  const auto is_file = [](const std::string& path) {
    const bool names_file =
        !path.empty() && path != kStandardStream && !path.ends_with('/');
    return std::string(names_file ? "" : "give the name of a file");
  };
  command
      .add_option("--report", flags.report,
                  "Save the failures as a manifest: CSV, or JSON Lines if it "
                  "ends in .jsonl")
      ->type_name("FILE")
      ->check(is_file);
  command.add_flag("--detach", flags.detach, "Do not wait for the job to end")
      ->excludes("--report");
}

}  // namespace

void AddJobCommands(CLI::App& app, Actions& actions) {
  auto flags = std::make_shared<JobCommandFlags>();
  CLI::App& group =
      *app.add_subcommand("job", "Work through a store's objects in the daemon")
           ->require_subcommand(1);
  const auto add = [&](const char* name, const char* help,
                       auto* run) -> CLI::App& {
    CLI::App& command = *group.add_subcommand(name, help);
    actions[&command] = [flags, run](const Client& client,
                                     const Printer& printer) {
      return run(JobClient(client), printer, *flags);
    };
    return command;
  };
  const auto with_id = [&flags](CLI::App& command) -> CLI::App& {
    command.add_option("ID", flags->id, "As `job list` shows it")
        ->type_name("")
        ->required();
    return command;
  };

  CLI::App& run = add("run", "Start a job, or go on with it, and wait", RunJob);
  flags->run.AddTo(run);
  AddWaitingFlags(run, *flags);
  add("list", "List the jobs, newest first", ListJobs);
  with_id(add("show", "Show how far a job has come", ShowJob));
  AddWaitingFlags(
      with_id(add("resume", "Go on with a job, and wait", ResumeJob)), *flags);
  with_id(add("cancel", "Stop a job; what it has done stays", CancelJob));

  CLI::App& report = with_id(
      add("report", "Print a job's failures as a manifest", ReportOnJob));
  report.add_option("--format", flags->format, "[by the name of OUT, or csv]")
      ->type_name("F")
      ->transform(CLI::IsMember({"csv", "jsonl"}, CLI::ignore_case));
  report
      .add_option("-o,--output", flags->report,
                  "Appears whole or not at all [standard output]")
      ->type_name("OUT")
      ->check(NotEmpty());
}

}  // namespace sm4d::cli
