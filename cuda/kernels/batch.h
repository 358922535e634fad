// A batch of CTR and GCM Jobs as it lies in device memory.
//
// A warp works on a row at a time: 32 neighbouring blocks, one for each lane.
// Each Job is padded to whole tiles of 32 rows. The Jobs lie end to end,
// grouped by key, and each warp takes one run of that line.

#ifndef CUDA_KERNELS_BATCH_H_
#define CUDA_KERNELS_BATCH_H_

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#include "sm4/job.h"

namespace sm4::gpu {

inline constexpr uint32_t kWarpLanes = 32;
inline constexpr uint32_t kRowBytes = 16 * kWarpLanes;
inline constexpr uint32_t kTileRows = 32;
inline constexpr uint32_t kTileBytes = kTileRows * kRowBytes;
// Keeps the number of a row within 31 bits.
inline constexpr uint32_t kMaxTiles = 1 << 26;

// A block as a number, the most significant word first.
struct alignas(16) Words {
  uint32_t w[4];
};

struct alignas(16) Schedule {
  uint32_t round_keys[32];
};

enum class Mode : uint8_t { kCtr, kSeal, kOpen };

struct DeviceJob {
  // For the first block of text. StartGcm sets it for GCM.
  Words counter;
  const uint8_t* input;
  uint8_t* output;
  // Of text, without the tag.
  uint64_t bytes;
  // An index into Batch::schedules.
  uint32_t key;
  // GCM: the IV lies at this offset in Batch::extras, and the aad follows it.
  uint32_t extras;
  uint32_t iv_bytes;
  uint32_t aad_bytes;
  Mode mode;
  // CTR: how much of the first block of keystream goes unused.
  uint8_t skip;
  uint8_t tag_bytes;
};

// H to H^32, in the form that gf128.cuh gives.
struct HashPowers {
  Words of[kWarpLanes];
};

struct GcmState {
  Words aad_hash;
  // Of the aad and the text. Warps add their shares to it.
  Words hash;
  Words tag_mask;
};

// All pointers are to device memory.
struct Batch {
  // From the host.
  DeviceJob* jobs;
  // For each Job, with one more entry for the end.
  const uint32_t* tiles_before;
  // For each Job. An opening's starts as kNotRun, and anything but kOk makes
  // the cipher write zeros.
  Result* results;
  const uint8_t* extras;
  const Schedule* schedules;
  uint32_t job_count;
  uint32_t key_count;
  // Moves all the work on by so many thread blocks.
  uint32_t shift;

  // For each key, and each Job.
  HashPowers* powers;
  GcmState* gcm;
};

}  // namespace sm4::gpu

#endif  // CUDA_KERNELS_BATCH_H_
