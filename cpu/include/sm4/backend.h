// Running Jobs, on the fastest code that the CPU has or on a chosen backend.

#ifndef SM4_BACKEND_H_
#define SM4_BACKEND_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "sm4/job.h"

namespace sm4 {

struct Kernel;

// A set of instruction-set extensions, one bit each.
using CpuFeatures = uint32_t;

struct Backend {
  std::string_view name;
  CpuFeatures needs;
  const Kernel* kernel;
};

// Every backend in this build, fastest first. The last runs on any CPU.
std::span<const Backend> AllBackends();

// Whether this CPU and operating system can run `backend`.
bool IsSupported(const Backend& backend);

// The fastest supported backend.
const Backend& BestBackend();

// Null if this build has none of that name. The result may be unsupported.
const Backend* FindBackend(std::string_view name);

// Runs the Jobs and sets each one's result. A bad Job fails alone.
//
// Order: unspecified, so no Job may read what another writes. Short Jobs share
//   vector lanes whatever their keys, and neighbours with one key share its
//   set-up, so one call with many Jobs is much faster than many calls.
// Threads: runs on the caller's, with no heap and under 64 KiB of stack, which
//   it wipes. Calls may be concurrent.
// Timing: no branch or address depends on a key or on data. Lengths, CTR's
//   counter and each Job's result are public.
// `backend` must be supported.
void Run(const Backend& backend, std::span<Job> jobs);
inline void Run(std::span<Job> jobs) { Run(BestBackend(), jobs); }

// Checks each code path of a supported backend against known answers.
[[nodiscard]] bool PassesSelfTest(const Backend& backend);

}  // namespace sm4

#endif  // SM4_BACKEND_H_
