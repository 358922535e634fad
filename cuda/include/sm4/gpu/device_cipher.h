// CTR, GCM, XTS, CBC decryption and ECB on data that is already on a GPU, on
// the caller's stream.

#ifndef SM4_GPU_DEVICE_CIPHER_H_
#define SM4_GPU_DEVICE_CIPHER_H_

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "sm4/backend.h"
#include "sm4/gpu/kernel_choice.h"
#include "sm4/job.h"

namespace sm4::gpu {

// A longer Job gets Result::kInputTooLong.
inline constexpr uint64_t kMaxJobBytes = uint64_t{1} << 35;

// Any other operation gets Result::kUnknownOp. XTS steals no ciphertext here,
// so a unit that is not whole blocks gets kPartialBlock. CBC in place gets
// kOverlappingBuffers.
constexpr bool Supports(Op op) {
  using enum Op;
  return op == kCtr || op == kGcmSeal || op == kGcmOpen ||
         op == kXtsIeeeEncrypt || op == kXtsIeeeDecrypt ||
         op == kXtsGbEncrypt || op == kXtsGbDecrypt || op == kCbcDecrypt ||
         op == kEcbDecrypt || op == kEcbEncrypt;
}

struct CipherOptions {
  KernelChoice kernel = KernelChoice::kBitsliced;
  // In one batch. Each costs about 900 bytes on the device and 400 on the host.
  size_t max_jobs = 4096;
  // The IVs and aad of a batch's GCM Jobs together. One thread hashes each
  // Job's, so they should be short.
  size_t max_iv_and_aad_bytes = size_t{1} << 20;
  // Expands the keys.
  const Backend* backend = &BestBackend();
};

// Computes each Job once, as any other kernel of the caller's does; nothing
// checks the device. Has one batch in flight at a time; make several to have
// more. Not thread-safe. It belongs to the device that is current when it is
// made, which must be current for every call.
class DeviceCipher {
 public:
  // The only call that allocates.
  [[nodiscard]] static cudaError_t Create(
      const CipherOptions& options, std::unique_ptr<DeviceCipher>& cipher);

  // Waits for a batch that is in flight.
  ~DeviceCipher();

  // Enqueues the Jobs on `stream` and returns without waiting. Later work on
  // that stream sees their outputs. A Job whose tag is wrong gets zeros, and
  // its plaintext is never computed. The keys are then wiped from the device.
  //
  // Memory: each Job's input and output are on the device, and stay valid until
  //   Finish, as do `jobs` themselves. Both run fastest when aligned to 16
  //   bytes. Keys, IVs and aad are on the host, and are copied now.
  // Errors: cudaErrorInvalidValue for a batch past the limits of the options,
  //   and cudaErrorIllegalState if one is in flight. A bad Job fails alone.
  [[nodiscard]] cudaError_t Enqueue(std::span<Job> jobs, cudaStream_t stream);

  // Waits for the batch, if there is one, and sets each Job's result.
  [[nodiscard]] cudaError_t Finish();

 private:
  struct State;
  explicit DeviceCipher(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace sm4::gpu

#endif  // SM4_GPU_DEVICE_CIPHER_H_
