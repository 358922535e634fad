// Manifests, and the failure reports that are fed back as manifests.

#include <fuzzer/FuzzedDataProvider.h>

#include <vector>

#include "server/jobs/plan/manifest.h"
#include "tests/fuzz/targets.h"

namespace sm4d::fuzz {
namespace {

using Entries = std::vector<JobEntry>;

absl::StatusOr<Entries> EntriesIn(std::string_view text, size_t piece_bytes) {
  Entries entries;
  uint64_t line_before = 0;
  SM4D_RETURN_IF_ERROR(ReadManifest(
      [&]() -> absl::StatusOr<std::string> {
        std::string piece(text.substr(0, piece_bytes));
        text.remove_prefix(piece.size());
        return piece;
      },
      {},
      [&](JobEntry entry, uint64_t line) {
        Require(line > std::exchange(line_before, line), "lines count upwards");
        entries.push_back(std::move(entry));
        return absl::OkStatus();
      }));
  return entries;
}

void RequireReportsReadBack(Entries failures) {
  Entries expected = failures;
  // No real error is a heading.
  for (JobEntry& entry : failures) entry.error += " at all";
  for (JobEntry& entry : expected) entry.error.clear();
  const std::span<const JobEntry> all = failures;
  for (const auto format : {ReportFormat::kCsv, ReportFormat::kJsonLines}) {
    const std::string report =
        ReportPage(all.first(all.size() / 2), format, /*is_first=*/true, {}) +
        ReportPage(all.subspan(all.size() / 2), format, /*is_first=*/false, {});
    Require(Must(EntriesIn(report, SIZE_MAX)) == expected,
            "a report reads back as its entries");
  }
}

}  // namespace

void FuzzManifest(Bytes input) {
  const absl::StatusOr<Entries> entries = EntriesIn(AsText(input), SIZE_MAX);
  Require(entries == EntriesIn(AsText(input), 1 + input.size() % 7),
          "it does not matter where a manifest is cut");
  if (Accepted(entries.status())) RequireReportsReadBack(*entries);
}

void FuzzReport(Bytes input) {
  FuzzedDataProvider data(input.data(), input.size());
  const auto perhaps = [&](size_t least, size_t most) {
    std::optional<std::string> value;
    if (!data.ConsumeBool()) return value;
    value = data.ConsumeRandomLengthString(most);
    if (value->size() < least) value->resize(least);
    return value;
  };
  Entries failures;
  while (data.remaining_bytes() > 0) {
    failures.push_back({.name = perhaps(1, SIZE_MAX).value_or("name"),
                        .revision = perhaps(0, SIZE_MAX).value_or(""),
                        .context = perhaps(0, SIZE_MAX),
                        .new_context = perhaps(0, SIZE_MAX),
                        .iv = perhaps(1, 32),
                        .aad = perhaps(0, 32),
                        .sha256 = perhaps(32, 32),
                        .sm3 = perhaps(32, 32),
                        .md5 = perhaps(16, 16),
                        .error = perhaps(0, SIZE_MAX).value_or("")});
  }
  RequireReportsReadBack(failures);
}

}  // namespace sm4d::fuzz
