// Opens GCM messages from the host straight into device memory, so that only
// ciphertext crosses the link.

#ifndef SM4_GPU_DEVICE_OPENER_H_
#define SM4_GPU_DEVICE_OPENER_H_

#include <cuda_runtime.h>

#include <memory>
#include <optional>
#include <span>

#include "sm4/gpu/fault.h"
#include "sm4/job.h"

namespace sm4::gpu {

struct OpenerOptions {
  // Of ciphertext in one batch. It takes this much pinned, and three times this
  // on the device.
  size_t buffer_bytes = size_t{8} << 20;
  size_t max_jobs = 1024;
  // Each batch is opened twice, by different thread blocks, and what reached
  // its destinations is compared with the second result.
  bool checked = true;
};

// Where some of a batch's plaintext goes.
struct Destination {
  // In the plaintexts of all its Jobs, end to end.
  size_t offset;
  // On the device, with any alignment.
  std::span<uint8_t> memory;
};

// Has one batch in flight at a time; make several to overlap reading, uploading
// and opening. It uses the bitsliced kernel. Not thread-safe. It belongs to the
// device that is current when it is made, which must be current for every call.
class DeviceOpener {
 public:
  // The device must match the CPU on a self-test.
  [[nodiscard]] static std::optional<Fault> Create(
      const OpenerOptions& options, std::unique_ptr<DeviceOpener>& opener);

  // Waits for a batch that is in flight.
  ~DeviceOpener();

  // Pinned memory, for the Jobs' inputs.
  std::span<uint8_t> buffer() const;

  // Uploads on a stream of its own, enqueues the rest on `stream`, and returns
  // without waiting. A Job whose tag is wrong gives zeros.
  //
  // Jobs: each is a kGcmOpen with its input in buffer(), and its output is
  //   ignored. They and their keys stay valid until Finish. IVs and aad have on
  //   average at most 64 bytes a Job. Inputs run fastest when they and all the
  //   lengths but the last are multiples of 16.
  // Errors: cudaErrorInvalidValue for other Jobs, or a destination past the end
  //   of the plaintext; cudaErrorIllegalState if a batch is in flight.
  [[nodiscard]] cudaError_t Enqueue(std::span<Job> jobs,
                                    std::span<const Destination> destinations,
                                    cudaStream_t stream);

  // Waits for the batch, if there is one, and sets each Job's result. The CPU
  // confirms each tag that is wrong. After a fault, use neither the results nor
  // the destinations.
  [[nodiscard]] std::optional<Fault> Finish();

 private:
  struct State;
  explicit DeviceOpener(std::unique_ptr<State> state);

  std::optional<Fault> TestItself();

  std::unique_ptr<State> state_;
};

}  // namespace sm4::gpu

#endif  // SM4_GPU_DEVICE_OPENER_H_
