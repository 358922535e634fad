// A stand-in for CUDA that is as awkward as the documentation allows.
//
// A stream does nothing until someone waits for it, or for 100 ms, and then
// pauses at random, so streams finish late and out of order. New memory holds
// noise. A warp, and each thread in it, runs as far ahead as barriers let it.
// A copy or a launch that breaks CUDA's rules fails.
//
// A program that links it can be steered from outside:
//   STAND_IN_DEVICES     how many there are, at first; by default 1
//   STAND_IN_FAULT_FILE  once this file exists, device 0 has the fault that it
//                        names: error, sticky, hang, bad-uploads or
//                        bad-downloads

#ifndef TESTS_CUDA_STAND_IN_CONTROLS_H_
#define TESTS_CUDA_STAND_IN_CONTROLS_H_

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace stand_in {

enum class Fault : uint8_t {
  kNone,
  // Every call fails, though what is on the streams still runs.
  kError,
  // The same with a sticky error, and after the first on every device.
  kSticky,
  // Streams stand still until the fault is cleared.
  kHang,
  // One bit flips in each copy of more than a few kilobytes.
  kBadUploads,
  kBadDownloads,
};

// Both are for device 0.
void SetFault(Fault fault);
// Lets `count` calls pass and fails the next one alone. Negative: none fails.
void FailAfterCalls(int count);
// Whether that call has come.
bool HasFailedCall();

// One copy, or one kernel, that a stream has come to.
struct Operation {
  enum class Kind : uint8_t { kUpload, kDownload, kDeviceCopy, kKernel };
  Kind kind;
  // What a copy writes.
  std::span<uint8_t> destination;
  std::function<void()> run;
};

// It is called in place of each operation, on that stream's thread. Set it
// while the streams are idle.
void Intercept(std::function<void(const Operation&)> interceptor);
std::vector<std::span<uint8_t>> DeviceMemory();

// Takes memory of the caller's for device 0's, until other memory overlaps it.
void Adopt(std::span<uint8_t> memory);

void SetDeviceCount(int count);
void SetSharedMemoryLimit(size_t bytes);

// Of device and pinned memory: made so far, and not yet freed.
size_t AllocationsMade();
size_t AllocationsLive();
size_t CopiesMade();
size_t CallsMade();

// Call these while the streams are idle.
bool DeviceMemoryHolds(std::span<const uint8_t> bytes);
bool PinnedMemoryHolds(std::span<const uint8_t> bytes);

}  // namespace stand_in

#endif  // TESTS_CUDA_STAND_IN_CONTROLS_H_
