// Made by tools/derive_sbox_circuit.py, which explains it. Do not edit.

#ifndef CPU_SIMD_SBOX_CIRCUIT_H_
#define CPU_SIMD_SBOX_CIRCUIT_H_

#include "cpu/simd/vector.h"

namespace sm4::simd {
namespace {

// x[i] holds bit i of many bytes. Replaces each byte by C inv(C x), which is
// the S-box less its two constants, in 121 gates.
template <typename V>
SM4_INLINE void SboxCircuit(V (&x)[8]) {
  const V t0 = x[2] ^ x[6];
  const V t1 = x[1] ^ x[5];
  const V t2 = x[0] ^ t1;
  const V t3 = t0 ^ x[1];
  const V t4 = x[4] ^ x[7];
  const V t5 = t1 ^ t4;
  const V t6 = x[2] ^ t4;
  const V t7 = t6 ^ t1;
  const V t8 = t3 ^ t5;
  const V t9 = x[1] ^ x[3];
  const V t10 = x[7] ^ t9;
  const V t11 = t10 ^ x[0];
  const V t12 = t11 ^ t6;
  const V t13 = t10 ^ t7;
  const V t14 = x[4] ^ t11;
  const V t15 = t8 ^ t14;
  const V t16 = t15 ^ x[1];
  const V t17 = t5 ^ t16;
  const V t18 = t1 & t14;
  const V t19 = x[0] & t15;
  const V t20 = t2 & t8;
  const V t21 = t11 & t16;
  const V t22 = t12 & t5;
  const V t23 = t6 & t17;
  const V t24 = t7 & t0;
  const V t25 = t10 & x[1];
  const V t26 = t13 & t3;
  const V t27 = t24 ^ t6;
  const V t28 = t12 ^ t25;
  const V t29 = t18 ^ t28;
  const V t30 = t22 ^ t27;
  const V t31 = t28 ^ t23;
  const V t32 = t26 ^ t19;
  const V t33 = t20 ^ t27;
  const V t34 = t26 ^ t21;
  const V t35 = t3 ^ t30;
  const V t36 = t31 ^ x[5];
  const V t37 = t36 ^ t34;
  const V t38 = t35 ^ x[0];
  const V t39 = t34 ^ t38;
  const V t40 = t36 ^ t38;
  const V t41 = t33 ^ t8;
  const V t42 = t29 ^ t41;
  const V t43 = t29 ^ t14;
  const V t44 = t32 ^ t43;
  const V t45 = t42 ^ t44;
  const V t46 = t40 & t42;
  const V t47 = t39 & t45;
  const V t48 = t37 & t44;
  const V t49 = t46 ^ t42;
  const V t50 = t48 ^ t45;
  const V t51 = t37 ^ t50;
  const V t52 = t49 ^ t51;
  const V t53 = t50 ^ t39;
  const V t54 = t47 ^ t53;
  const V t55 = t52 ^ t54;
  const V t56 = t40 & t54;
  const V t57 = t39 & t52;
  const V t58 = t37 & t55;
  const V t59 = t42 & t54;
  const V t60 = t45 & t52;
  const V t61 = t44 & t55;
  const V t62 = t57 ^ t58;
  const V t63 = t57 ^ t56;
  const V t64 = t62 ^ t63;
  const V t65 = t63 ^ t61;
  const V t66 = t59 ^ t65;
  const V t67 = t66 ^ t64;
  const V t68 = t60 ^ t65;
  const V t69 = t62 ^ t68;
  const V t70 = t69 ^ t66;
  const V t71 = t63 ^ t70;
  const V t72 = t1 & t71;
  const V t73 = x[0] & t67;
  const V t74 = t2 & t68;
  const V t75 = t11 & t64;
  const V t76 = t12 & t62;
  const V t77 = t6 & t63;
  const V t78 = t7 & t70;
  const V t79 = t10 & t66;
  const V t80 = t13 & t69;
  const V t81 = t14 & t71;
  const V t82 = t15 & t67;
  const V t83 = t8 & t68;
  const V t84 = t16 & t64;
  const V t85 = t5 & t62;
  const V t86 = t17 & t63;
  const V t87 = t0 & t70;
  const V t88 = x[1] & t66;
  const V t89 = t3 & t69;
  const V t90 = t81 ^ t86;
  const V t91 = t89 ^ t88;
  const V t92 = t76 ^ t75;
  const V t93 = t78 ^ t91;
  const V t94 = t83 ^ t90;
  const V t95 = t74 ^ t73;
  const V t96 = t93 ^ t82;
  const V t97 = t85 ^ t94;
  const V t98 = t80 ^ t92;
  const V t99 = t86 ^ t84;
  const V t100 = t81 ^ t96;
  const V t101 = t93 ^ t99;
  const V t102 = t100 ^ t101;
  const V t103 = t98 ^ t101;
  const V t104 = t95 ^ t92;
  const V t105 = t104 ^ t97;
  const V t106 = t104 ^ t98;
  const V t107 = t100 ^ t106;
  const V t108 = t74 ^ t72;
  const V t109 = t98 ^ t79;
  const V t110 = t84 ^ t94;
  const V t111 = t108 ^ t109;
  const V t112 = t107 ^ t111;
  const V t113 = t108 ^ t76;
  const V t114 = t87 ^ t110;
  const V t115 = t114 ^ t89;
  const V t116 = t78 ^ t97;
  const V t117 = t116 ^ t98;
  const V t118 = t78 ^ t77;
  const V t119 = t118 ^ t101;
  const V t120 = t113 ^ t119;
  x[0] = t105;
  x[1] = t103;
  x[2] = t107;
  x[3] = t102;
  x[4] = t117;
  x[5] = t112;
  x[6] = t120;
  x[7] = t115;
}

}  // namespace
}  // namespace sm4::simd

#endif  // CPU_SIMD_SBOX_CIRCUIT_H_
