#include "client/cli/job_printing.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "client/cli/job_flags.h"
#include "common/text/text_reader.h"

namespace sm4d::cli {
namespace {

constexpr size_t kFailuresShown = 10;

std::string JobStateText(const v1::Job& job) {
  return absl::AsciiStrToLower(
      absl::StripPrefix(v1::JobState_Name(job.state()), "JOB_STATE_"));
}

std::string ObjectsText(uint64_t count) {
  return fmt::format("{} object{}", count, count == 1 ? "" : "s");
}

std::string AmountText(uint64_t objects, uint64_t bytes) {
  std::string text = fmt::format("{}, {}", ObjectsText(objects),
                                 SizeText(static_cast<double>(bytes)));
  if (bytes >= 1000) text += fmt::format(" ({} bytes)", bytes);
  return text;
}

// Names come from a store, so they must not be able to steer the terminal.
std::string ForTerminal(std::string text) {
  std::ranges::replace_if(text, absl::ascii_iscntrl, '?');
  return text;
}

Json JsonOf(const v1::JobFailure& failure) {
  Json json = {{"name", failure.name()}, {"error", failure.error()}};
  if (!IsUtf8(failure.name())) json["name_hex"] = Hex(AsBytes(failure.name()));
  if (!failure.revision().empty()) json["revision"] = failure.revision();
  return json;
}

Json JsonOf(const v1::Job& job) {
  const v1::JobCounts& counts = job.counts();
  Json json = {{"id", job.id()},
               {"kind", KindText(job.spec().kind())},
               {"source", job.spec().source()},
               {"destination", job.spec().destination()},
               {"state", JobStateText(job)},
               {"error", job.error()},
               {"dry_run", job.spec().dry_run()},
               {"runs", job.runs()},
               {"seconds", job.seconds()},
               {"created", TimeText(job.create_time().seconds())},
               {"caller", job.caller()},
               {"listed_objects", counts.listed_objects()},
               {"listed_bytes", counts.listed_bytes()},
               {"changed_objects", counts.changed_objects()},
               {"changed_bytes", counts.changed_bytes()},
               {"skipped_objects", counts.skipped_objects()},
               {"failed_objects", counts.failed_objects()},
               {"deleted_sources", counts.deleted_sources()},
               {"keys", Json::array()}};
  for (const v1::KeyTally& key : job.keys()) {
    json["keys"].push_back({{"key_id", Hex(AsBytes(key.key_id()))},
                            {"key", key.key_name()},
                            {"version", key.version()},
                            {"objects", key.objects()},
                            {"noncurrent_objects", key.noncurrent_objects()}});
  }
  return json;
}

std::string JobWorkText(const v1::JobSpec& spec) {
  std::string text = KindText(spec.kind()) + " " + spec.source();
  if (!spec.destination().empty()) text += " to " + spec.destination();
  if (spec.shard_count() > 0) {
    text +=
        fmt::format(", shard {}/{}", spec.shard_index(), spec.shard_count());
  }
  return ForTerminal(spec.dry_run() ? text + " (dry run)" : text);
}

std::string JobCountsText(const v1::Job& job) {
  const v1::JobCounts& counts = job.counts();
  const bool verifies = job.spec().kind() == v1::JOB_KIND_VERIFY;
  const char* changed = verifies ? "verified" : "changed";
  if (job.spec().dry_run()) {
    changed = verifies ? "would verify" : "would change";
  }
  Table table = {
      {"job", job.id()},
      {"work", JobWorkText(job.spec())},
      {"state",
       fmt::format(
           "{}, after {:.1f} s{}", JobStateText(job), job.seconds(),
           job.runs() > 1 ? fmt::format(" of run {}", job.runs()) : "")},
      {"listed", AmountText(counts.listed_objects(), counts.listed_bytes())},
      {changed, AmountText(counts.changed_objects(), counts.changed_bytes())},
      {"skipped", ObjectsText(counts.skipped_objects())},
      {"failed", ObjectsText(counts.failed_objects())}};
  if (job.spec().delete_source()) {
    table.push_back({"deleted", ObjectsText(counts.deleted_sources())});
  }
  if (!job.error().empty()) {
    table.push_back({"error", ForTerminal(job.error())});
  }
  return Aligned(table);
}

std::string KeyTalliesText(const v1::Job& job) {
  if (job.keys().empty()) return "";
  std::vector<v1::KeyTally> keys(job.keys().begin(), job.keys().end());
  std::ranges::stable_sort(keys, {}, [](const v1::KeyTally& key) {
    return std::pair(key.key_name(), key.version());
  });
  Table table = {{"KEY", "VERSION", "KEY ID", "OBJECTS", "NONCURRENT"}};
  for (const v1::KeyTally& key : keys) {
    const bool is_known = !key.key_name().empty();
    table.push_back({is_known ? key.key_name() : "(unknown, or not yours)",
                     is_known ? std::to_string(key.version()) : "-",
                     key.key_id().empty() ? "-" : Hex(AsBytes(key.key_id())),
                     std::to_string(key.objects()),
                     std::to_string(key.noncurrent_objects())});
  }
  return "\n" + Aligned(table);
}

std::string JobFailuresText(const v1::Job& job,
                            std::span<const v1::JobFailure> failures) {
  if (failures.empty()) return "";
  failures = failures.first(std::min(failures.size(), kFailuresShown));
  std::string text = "\n";
  for (const v1::JobFailure& failure : failures) {
    text += fmt::format("{:?}", failure.name());
    if (!failure.revision().empty()) {
      text += fmt::format(", revision {:?}", failure.revision());
    }
    text += ": " + ForTerminal(failure.error()) + "\n";
  }
  if (const uint64_t all = job.counts().failed_objects();
      all > failures.size()) {
    text += fmt::format("and {} more; `sm4ctl job report {}` lists them all\n",
                        all - failures.size(), job.id());
  }
  return text;
}

}  // namespace

absl::Status PrintJob(const Printer& printer, const v1::Job& job,
                      std::span<const v1::JobFailure> first_failures) {
  Json json = JsonOf(job);
  json["failures"] = Json::array();
  for (const v1::JobFailure& failure : first_failures) {
    json["failures"].push_back(JsonOf(failure));
  }
  return printer.Print(json, JobCountsText(job) + KeyTalliesText(job) +
                                 JobFailuresText(job, first_failures));
}

absl::Status PrintJobs(const Printer& printer, std::span<const v1::Job> jobs) {
  Json json = {{"jobs", Json::array()}};
  Table table = {{"ID", "CREATED", "STATE", "LISTED", "CHANGED", "SKIPPED",
                  "FAILED", "WORK"}};
  for (const v1::Job& job : jobs) {
    const v1::JobCounts& counts = job.counts();
    json["jobs"].push_back(JsonOf(job));
    table.push_back({job.id(), TimeText(job.create_time().seconds()),
                     JobStateText(job), std::to_string(counts.listed_objects()),
                     std::to_string(counts.changed_objects()),
                     std::to_string(counts.skipped_objects()),
                     std::to_string(counts.failed_objects()),
                     JobWorkText(job.spec())});
  }
  return printer.Print(json, Aligned(table));
}

void ShowProgress(const v1::Job& job, ProgressLine& line) {
  const v1::JobCounts& counts = job.counts();
  if (job.state() == v1::JOB_STATE_LISTING) {
    return line.Show(
        fmt::format("listing: {}, {}", ObjectsText(counts.listed_objects()),
                    SizeText(static_cast<double>(counts.listed_bytes()))));
  }
  std::string note =
      fmt::format("{}/{}",
                  counts.changed_objects() + counts.skipped_objects() +
                      counts.failed_objects(),
                  counts.listed_objects());
  if (counts.failed_objects() > 0) {
    note += fmt::format(", {} failed", counts.failed_objects());
  }
  line.Show(std::min(counts.passed_bytes(), counts.listed_bytes()),
            counts.listed_bytes(), job.seconds(), note);
}

absl::Status OutcomeOf(const v1::Job& job, std::string_view report) {
  if (job.state() == v1::JOB_STATE_DONE) return absl::OkStatus();
  if (job.state() != v1::JOB_STATE_FAILED) {
    return Error(
        Code::kAborted,
        "job {0} was {1}{2}; `sm4ctl job resume {0}` takes it up again",
        job.id(), JobStateText(job),
        job.error().empty() ? "" : " (" + job.error() + ")");
  }
  if (!job.error().empty()) {
    return Error(Code::kAborted, "job {} stopped: {}", job.id(), job.error());
  }
  const std::string failed = ObjectsText(job.counts().failed_objects());
  if (!report.empty()) {
    return Error(Code::kAborted,
                 "{} failed; {} gives the causes, and serves as a --manifest",
                 failed, Quoted(report));
  }
  return Error(Code::kAborted,
               "{0} failed; `sm4ctl job report {1}` gives the causes, and "
               "`sm4ctl job resume {1}` tries again",
               failed, job.id());
}

}  // namespace sm4d::cli
