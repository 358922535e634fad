// A batch of XTS, CBC or ECB Jobs as it lies in device memory.
//
// Each Job is padded only to whole rows, so a tile holds 32 sectors of 512
// bytes. The Jobs lie end to end, and a new tile starts wherever the key or the
// direction changes.

#ifndef CUDA_KERNELS_BLOCK_BATCH_H_
#define CUDA_KERNELS_BLOCK_BATCH_H_

#include "cuda/kernels/batch.h"

namespace sm4::gpu {

enum class BlockMode : uint8_t { kXtsIeee, kXtsGb, kCbc, kEcb };
inline constexpr size_t kBlockModes = 4;

struct BlockJob {
  // As it lies in memory. XTS's is encrypted here before the text is.
  uint4 iv;
  // For CBC these do not overlap.
  const uint8_t* input;
  uint8_t* output;
  // Never zero.
  uint32_t blocks;
  // Its place among the batch's rows.
  uint32_t first_row;
  // Indexes into BlockBatch::schedules.
  uint32_t key;
  uint32_t tweak_key;
  BlockMode mode;
  bool decrypts;
};

// All its Jobs have one mode, and all pointers are to device memory.
struct BlockBatch {
  BlockJob* jobs;
  const Schedule* schedules;
  uint32_t job_count;
  uint32_t tile_count;
  // As Batch::shift.
  uint32_t shift;
};

}  // namespace sm4::gpu

#endif  // CUDA_KERNELS_BLOCK_BATCH_H_
