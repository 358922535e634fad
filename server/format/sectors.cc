#include "server/format/sectors.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "server/format/unit_walker.h"

namespace sm4d {
namespace {

// Not constant-time, so for ciphertext only.
bool IsAllZero(Bytes sector) {
  return sector[0] == 0 &&
         std::memcmp(sector.data(), &sector[1], sector.size() - 1) == 0;
}

}  // namespace

size_t SectorRun::buffer_bytes() const {
  return input.size() + UnitWalker(input, sector_bytes).BytesToJoin();
}

SectorBatch::SectorBatch(SectorRun run, BufferPool::Buffer buffer)
    : run_(std::move(run)),
      buffer_(std::move(buffer)),
      tweaks_(run_.input.size() / run_.sector_bytes) {
  MutableBytes output = buffer_.bytes().first(run_.input.size());
  MutableBytes joined = buffer_.bytes().subspan(output.size());
  buffer_.MarkSecret(run_.direction == Direction::kEncrypt ? joined : output);
  output_buffer = &buffer_;

  RawCipher cipher = {.direction = run_.direction, .key = run_.key};
  UnitWalker walker(run_.input, run_.sector_bytes);
  uint64_t sector = run_.first_sector;
  jobs.reserve(tweaks_.size());
  for (auto& tweak : tweaks_) {
    for (size_t i = 0; i < sizeof(sector); ++i) tweak[i] = sector >> (8 * i);
    ++sector;
    cipher.iv = tweak;
    jobs.push_back(cipher.MakeJob(walker.Take(joined), output));
  }
}

absl::StatusOr<absl::Cord> SectorBatch::TakeOutput() {
  for (const sm4::Job& job : jobs) {
    if (job.result != sm4::Result::kOk) {
      return Error(Code::kInternal, "{}", sm4::Describe(job.result));
    }
    if (run_.keeps_holes && IsAllZero(job.input)) {
      std::memset(job.output.data(), 0, job.output.size());
    }
  }
  return CordOwning(std::move(buffer_), run_.input.size());
}

}  // namespace sm4d
