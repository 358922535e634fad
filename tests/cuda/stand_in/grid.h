#ifndef TESTS_CUDA_STAND_IN_GRID_H_
#define TESTS_CUDA_STAND_IN_GRID_H_

#include <cuda_runtime.h>

namespace stand_in {

// Runs `thread` for each thread of the launch, as fibers on the caller's
// thread. It aborts at a barrier that can never be passed.
void RunGrid(const cudaLaunchConfig_t& config,
             const std::function<void()>& thread);

}  // namespace stand_in

#endif  // TESTS_CUDA_STAND_IN_GRID_H_
