// CMAC (NIST SP 800-38B), of one message for each Job.

#ifndef CPU_MODES_CMAC_H_
#define CPU_MODES_CMAC_H_

#include <algorithm>

#include "cpu/modes/cbc_mac.h"
#include "cpu/modes/modes.h"

namespace sm4 {

class Cmacs {
 public:
  Cmacs(Workspace& workspace, LaneJobs jobs) : macs_of_(workspace, jobs) {
    macs_of_.Encrypt(subkeys_);
    for (size_t lane = 0; lane < jobs.size(); ++lane) {
      subkeys_.lanes[lane] = NextCmacSubkey(subkeys_.lanes[lane]);
    }
  }

  // The message in a lane has size(lane) bytes, and block(lane, i) gives each
  // block, padded with zeros.
  Row operator()(const auto& size, const auto& block) {
    const auto length = [&](size_t lane) {
      return std::max<size_t>(1, BlocksIn(size(lane)));
    };
    return macs_of_(length, [&](size_t lane, size_t i) {
      const size_t left = size(lane) - 16 * i;
      Block next = left == 0 ? Block{} : block(lane, i);
      if (left > 16) return next;
      if (left == 16) return next ^ subkeys_.lanes[lane];
      next.bytes[left] = 0x80;
      return next ^ NextCmacSubkey(subkeys_.lanes[lane]);
    });
  }

  // Of the bytes that text(lane) gives.
  Row operator()(const auto& text) {
    return (*this)(
        [&](size_t lane) { return text(lane).size(); },
        [&](size_t lane, size_t i) { return PaddedBlock(text(lane), i); });
  }

 private:
  CbcMacs macs_of_;
  Row subkeys_ = {};
};

}  // namespace sm4

#endif  // CPU_MODES_CMAC_H_
