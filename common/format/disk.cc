#include "common/format/disk.h"

#include <algorithm>
#include <cstring>

namespace sm4d {
namespace {

// Not constant-time, so for ciphertext only.
bool IsAllZero(Bytes sector) {
  return sector[0] == 0 &&
         std::memcmp(sector.data(), &sector[1], sector.size() - 1) == 0;
}

}  // namespace

absl::StatusOr<DiskHeader> WrapDiskKey(const KeyWrapper& key, Bytes disk_key,
                                       DiskHeader header) {
  SM4D_ASSIGN_OR_RETURN(const std::string wrapped,
                        key.For(RecordType::kDiskKey)
                            .Wrap(disk_key, AsText(header.description())));
  std::ranges::copy(wrapped, header.wrapped.begin());
  return header;
}

absl::StatusOr<SecretBytes> UnwrapDiskKey(const KeyWrapper& key,
                                          const DiskHeader& header) {
  absl::StatusOr<SecretBytes> disk_key =
      key.For(RecordType::kDiskKey)
          .Unwrap(header.wrapped, AsText(header.description()));
  if (disk_key.ok()) return disk_key;
  return Error(Code::kDataLoss,
               "the disk's header is damaged: its key does not open; restore "
               "it from a backup");
}

void SectorJobs::Start(const SectorRun& run, size_t bytes) {
  MutableBytes no_room;
  model_ = RawCipher{run.direction, run.key}.MakeJob({}, no_room);
  sector_bytes_ = run.sector_bytes;
  keeps_holes_ = run.keeps_holes;
  tweaks_.resize(bytes / sector_bytes_);
  uint64_t sector = run.first_sector;
  for (auto& tweak : tweaks_) {
    for (size_t i = 0; i < sizeof(sector); ++i) tweak[i] = sector >> (8 * i);
    ++sector;
  }
  jobs_.clear();
  jobs_.reserve(tweaks_.size());
  holes_.clear();
}

void SectorJobs::Add(size_t index, Bytes input, MutableBytes output) {
  const size_t at = index * sector_bytes_;
  if (keeps_holes_ && IsAllZero(input)) return holes_.push_back(at);
  sm4::Job& job = jobs_.emplace_back(model_);
  job.iv = tweaks_[index];
  job.input = input;
  job.output = output.subspan(at, sector_bytes_);
}

absl::Status SectorJobs::Finish(MutableBytes output) const {
  for (const sm4::Job& job : jobs_) {
    if (job.result != sm4::Result::kOk) {
      return Error(Code::kInternal, "{}", sm4::Describe(job.result));
    }
  }
  for (const size_t at : holes_) std::memset(&output[at], 0, sector_bytes_);
  return absl::OkStatus();
}

}  // namespace sm4d
