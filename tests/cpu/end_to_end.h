// Copies of one Job that lie end to end, as a disk's sectors do.

#ifndef TESTS_CPU_END_TO_END_H_
#define TESTS_CPU_END_TO_END_H_

#include <algorithm>
#include <vector>

#include "sm4/job.h"
#include "tests/support/bytes.h"

namespace sm4d::testing {

struct EndToEnd {
  // Laying a Job of the same size again keeps every address.
  void Lay(const sm4::Job& job, size_t copies) {
    const size_t input_size = job.input.size();
    const size_t output_size = sm4::OutputSize(job);
    inputs.resize(copies * input_size);
    outputs.resize(copies * output_size);
    jobs.assign(copies, job);
    for (size_t i = 0; i < copies; ++i) {
      std::ranges::copy(job.input, &inputs[i * input_size]);
      jobs[i].input = {&inputs[i * input_size], input_size};
      jobs[i].output = {&outputs[i * output_size], output_size};
    }
  }

  std::vector<sm4::Job> jobs;
  Buffer inputs;
  Buffer outputs;
};

}  // namespace sm4d::testing

#endif  // TESTS_CPU_END_TO_END_H_
