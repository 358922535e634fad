// The kernels, each defined in the file of its name.

#ifndef CPU_KERNELS_H_
#define CPU_KERNELS_H_

#include "cpu/kernel.h"

namespace sm4 {

extern const Kernel kGfniAvx512;
extern const Kernel kGfniAvx2;
extern const Kernel kVaesAvx2;
extern const Kernel kAesniAvx2;
extern const Kernel kBitslicedAvx2;
extern const Kernel kAesniSsse3;

extern const Kernel kNeonSm4e;
extern const Kernel kNeonAes;
extern const Kernel kNeonBitsliced;
extern const Kernel kNeonTbl;

extern const Kernel kPortable;

}  // namespace sm4

#endif  // CPU_KERNELS_H_
