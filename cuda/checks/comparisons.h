// The comparisons that the kernels must pass, on a GPU or on the tests'
// stand-in: every scenario, by every road.

#ifndef CUDA_CHECKS_COMPARISONS_H_
#define CUDA_CHECKS_COMPARISONS_H_

#include <string>
#include <vector>

#include "cuda/checks/job_set.h"

namespace sm4::gpu::checks {

struct Scenario {
  std::string name;
  std::vector<Spec> specs;
};

// `scale` multiplies the longest Jobs and the number of random ones.
std::vector<Scenario> Scenarios(size_t scale);

// A way to run Jobs on the current device.
struct Road {
  std::string name;
  bool takes_in_place;
  // Throws std::runtime_error unless the Jobs come out right.
  std::function<void(const JobSet&)> verify;
  bool only_opens = false;
};

std::vector<Road> Roads();

// Leaves out what the road does not take.
void Compare(const Scenario& scenario, const Road& road, const Oracle& oracle);

// Sends two outputs to one place, so that the host receives what the device did
// not compute. Throws unless an engine notices.
void ShowThatTheCheckCanFail();

}  // namespace sm4::gpu::checks

#endif  // CUDA_CHECKS_COMPARISONS_H_
