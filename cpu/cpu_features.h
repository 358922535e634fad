// What this CPU and its operating system can run.

#ifndef CPU_CPU_FEATURES_H_
#define CPU_CPU_FEATURES_H_

#include "sm4/backend.h"

namespace sm4 {

inline constexpr CpuFeatures kNoFeatures = 0;

inline constexpr CpuFeatures kSsse3 = 1 << 0;
inline constexpr CpuFeatures kAesNi = 1 << 1;
inline constexpr CpuFeatures kPclmul = 1 << 2;
inline constexpr CpuFeatures kAvx2 = 1 << 3;
inline constexpr CpuFeatures kVaes = 1 << 4;
inline constexpr CpuFeatures kVpclmul = 1 << 5;
inline constexpr CpuFeatures kGfni = 1 << 6;
// The F, BW and VL parts.
inline constexpr CpuFeatures kAvx512 = 1 << 7;

inline constexpr CpuFeatures kArmNeon = 1 << 8;
inline constexpr CpuFeatures kArmAes = 1 << 9;
inline constexpr CpuFeatures kArmPmull = 1 << 10;
inline constexpr CpuFeatures kArmSm4 = 1 << 11;

CpuFeatures DetectCpuFeatures();

// The fastest backend that needs no more than `available`.
const Backend& SelectBackend(CpuFeatures available);

}  // namespace sm4

#endif  // CPU_CPU_FEATURES_H_
