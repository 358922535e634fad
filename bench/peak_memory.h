// How much memory sm4ctl takes on a long stream.

#ifndef BENCH_PEAK_MEMORY_H_
#define BENCH_PEAK_MEMORY_H_

#include "bench/testbed.h"

namespace sm4d::bench {

// Passes `gibibyte` ten times through `sm4ctl encrypt | sm4ctl decrypt`, and
// gives the higher of their peaks.
double PeakMebibytesOfSm4ctl(const Testbed& bed, const std::string& cipher_in,
                             Bytes gibibyte);

}  // namespace sm4d::bench

#endif  // BENCH_PEAK_MEMORY_H_
