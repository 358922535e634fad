// Made by tools/map_sbox_to_lop3.py, which explains it. Do not edit.

#ifndef CUDA_KERNELS_SBOX_CUH_
#define CUDA_KERNELS_SBOX_CUH_

#include "cuda/kernels/ptx.cuh"

namespace sm4::gpu {

// x[0] to x[7] hold the bits of 32 bytes, the lowest first. Replaces each byte
// by its S-box, in 76 gates.
__device__ __forceinline__ void SubstitutePlanes(uint32_t* x) {
  const uint32_t t0 = Lop3<0x96>(x[1], x[2], x[6]);
  const uint32_t t1 = Lop3<0x81>(x[1], x[5], x[1]);
  const uint32_t t2 = Lop3<0x69>(x[4], x[7], t1);
  const uint32_t t3 = Lop3<0x69>(x[2], t1, t2);
  const uint32_t t4 = Lop3<0x24>(t1, t3, t1);
  const uint32_t t5 = Lop3<0x69>(x[2], t0, t4);
  const uint32_t t6 = Lop3<0x24>(x[2], x[6], x[2]);
  const uint32_t t7 = Lop3<0x96>(x[0], x[1], x[5]);
  const uint32_t t8 = Lop3<0x96>(x[3], t6, t7);
  const uint32_t t9 = Lop3<0x69>(x[4], t5, t8);
  const uint32_t t10 = Lop3<0x96>(t7, t3, t9);
  const uint32_t t11 = Lop3<0x69>(x[0], t1, t10);
  const uint32_t t12 = Lop3<0xc6>(t6, t1, t4);
  const uint32_t t13 = Lop3<0x6a>(t2, t11, t12);
  const uint32_t t14 = Lop3<0x96>(t2, t5, t13);
  const uint32_t t15 = Lop3<0x69>(x[6], x[7], t11);
  const uint32_t t16 = Lop3<0x69>(x[2], t2, t10);
  const uint32_t t17 = Lop3<0x6a>(x[1], t16, t11);
  const uint32_t t18 = Lop3<0x6a>(t3, t15, t17);
  const uint32_t t19 = Lop3<0x96>(x[1], t1, t18);
  const uint32_t t20 = Lop3<0x69>(x[0], t14, t19);
  const uint32_t t21 = Lop3<0x48>(t2, t9, t15);
  const uint32_t t22 = Lop3<0x28>(t2, t5, t10);
  const uint32_t t23 = Lop3<0x96>(t21, t22, t19);
  const uint32_t t24 = Lop3<0xa6>(x[0], t8, t22);
  const uint32_t t25 = Lop3<0x96>(x[0], x[4], t16);
  const uint32_t t26 = Lop3<0xa6>(t1, t25, t17);
  const uint32_t t27 = Lop3<0x24>(t24, t26, t24);
  const uint32_t t28 = Lop3<0xe0>(t23, t20, t27);
  const uint32_t t29 = Lop3<0x6a>(t7, t5, t12);
  const uint32_t t30 = Lop3<0x96>(t8, t24, t29);
  const uint32_t t31 = Lop3<0x6a>(t23, t27, t30);
  const uint32_t t32 = Lop3<0xb4>(t23, t20, t31);
  const uint32_t t33 = Lop3<0xd2>(t20, t28, t32);
  const uint32_t t34 = Lop3<0x24>(t33, t32, t33);
  const uint32_t t35 = Lop3<0xa6>(t20, t31, t32);
  const uint32_t t36 = Lop3<0x9c>(t27, t31, t28);
  const uint32_t t37 = Lop3<0xb0>(t36, t27, t35);
  const uint32_t t38 = Lop3<0x70>(t30, t35, t37);
  const uint32_t t39 = Lop3<0xa8>(t23, t36, t27);
  const uint32_t t40 = Lop3<0x96>(t38, t39, t32);
  const uint32_t t41 = Lop3<0x96>(t37, t39, t32);
  const uint32_t t42 = Lop3<0x96>(t33, t32, t41);
  const uint32_t t43 = Lop3<0x60>(t8, t34, t41);
  const uint32_t t44 = Lop3<0x34>(t42, t40, t43);
  const uint32_t t45 = Lop3<0x96>(t33, t42, t44);
  const uint32_t t46 = Lop3<0x60>(t11, t40, t45);
  const uint32_t t47 = Lop3<0x6a>(t9, t34, t46);
  const uint32_t t48 = Lop3<0x60>(t7, t42, t44);
  const uint32_t t49 = Lop3<0xa6>(x[0], t42, t48);
  const uint32_t t50 = Lop3<0x60>(t15, t33, t34);
  const uint32_t t51 = Lop3<0x6a>(t25, t44, t50);
  const uint32_t t52 = Lop3<0x6a>(t5, t40, t51);
  const uint32_t t53 = Lop3<0x6a>(t2, t33, t52);
  const uint32_t t54 = Lop3<0x69>(t47, t49, t53);
  const uint32_t t55 = Lop3<0x6a>(t10, t45, t49);
  const uint32_t t56 = Lop3<0x96>(t47, t49, t55);
  const uint32_t t57 = Lop3<0x60>(t4, t41, t45);
  const uint32_t t58 = Lop3<0x6a>(t3, t32, t57);
  const uint32_t t59 = Lop3<0x28>(x[1], t8, t34);
  const uint32_t t60 = Lop3<0x82>(x[5], t1, t41);
  const uint32_t t61 = Lop3<0x28>(x[1], t6, t45);
  const uint32_t t62 = Lop3<0x16>(t57, t60, t61);
  const uint32_t t63 = Lop3<0x96>(t59, t50, t62);
  const uint32_t t64 = Lop3<0x24>(t63, t58, t63);
  const uint32_t t65 = Lop3<0x69>(t56, t58, t64);
  const uint32_t t66 = Lop3<0x96>(t43, t59, t51);
  const uint32_t t67 = Lop3<0x96>(t63, t66, t55);
  const uint32_t t68 = Lop3<0x69>(t57, t53, t56);
  const uint32_t t69 = Lop3<0x6a>(t1, t44, t48);
  const uint32_t t70 = Lop3<0x6a>(t16, t41, t56);
  const uint32_t t71 = Lop3<0x96>(t67, t69, t70);
  const uint32_t t72 = Lop3<0x69>(t46, t69, t64);
  const uint32_t t73 = Lop3<0x60>(t6, t32, t44);
  const uint32_t t74 = Lop3<0x96>(t59, t73, t52);
  const uint32_t t75 = Lop3<0x95>(t0, t45, t74);
  x[0] = t54;
  x[1] = t65;
  x[2] = t67;
  x[3] = t66;
  x[4] = t68;
  x[5] = t71;
  x[6] = t72;
  x[7] = t75;
}

}  // namespace sm4::gpu

#endif  // CUDA_KERNELS_SBOX_CUH_
