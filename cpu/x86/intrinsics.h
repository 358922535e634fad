// x86 intrinsics: the compiler's, or SIMDe's in the test build that runs GFNI,
// AVX-512 and VAES code on CPUs without them.

#ifndef CPU_X86_INTRINSICS_H_
#define CPU_X86_INTRINSICS_H_

#include <immintrin.h>

#ifdef SM4_EMULATE_X86
#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/ternarylogic.h>
#include <simde/x86/clmul.h>
#include <simde/x86/gfni.h>
#define SM4_INTRINSIC(name) simde##name
#else
#define SM4_INTRINSIC(name) name
#endif

#endif  // CPU_X86_INTRINSICS_H_
