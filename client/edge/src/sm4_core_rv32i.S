/* One block on RV32I, with the 256-byte S-box of sm4_core_c.c, which also
 * expands the key. It touches no stack. */

#include "sm4_config.h"

#if SM4_CORE == SM4_CORE_RV32I

#define KEYS a0
#define IN a1
#define OUT a2
#define X0 a3
#define X1 a4
#define X2 a5
#define X3 a6
#define SBOX a7
#define KEYS_END a1
#define SHARED t4

.macro load_word word, at
        lbu \word, \at(IN)
        .irp i, 1, 2, 3
        lbu t0, \at + \i(IN)
        slli \word, \word, 8
        or \word, \word, t0
        .endr
.endm

.macro store_word word, at
        .irp i, 3, 2, 1
        sb \word, \at + \i(OUT)
        srli \word, \word, 8
        .endr
        sb \word, \at(OUT)
.endm

/* word ^= rotl(value, bits) */
.macro add_rotated word, value, bits
        slli t2, \value, \bits
        srli t3, \value, 32 - \bits
        xor \word, \word, t2
        xor \word, \word, t3
.endm

/* word ^= L(S(SHARED ^ other ^ the round key at `at`)). With x the S-box's
 * output and w = x ^ rotl(x, 24), L(x) = w ^ rotl(x, 2) ^ rotl(w, 18). */
.macro round word, other, at
        lw t3, \at(KEYS)
        xor t0, SHARED, \other
        xor t3, t3, t0
        srli t0, t3, 24
        srli t1, t3, 16
        srli t2, t3, 8
        .irp t, t1, t2, t3
        andi \t, \t, 0xff
        .endr
        .irp t, t0, t1, t2, t3
        add \t, \t, SBOX
        lbu \t, 0(\t)
        .endr
        slli t0, t0, 16
        slli t1, t1, 8
        or t0, t0, t2
        or t1, t1, t0           /* x >> 8 */
        slli t0, t1, 8
        or t0, t0, t3           /* x */
        slli t3, t3, 24
        or t1, t1, t3
        xor t1, t1, t0          /* w */
        xor \word, \word, t1
        add_rotated \word, t0, 2
        add_rotated \word, t1, 18
.endm

        .section .text.sm4_encrypt_block, "ax", @progbits
        .balign 4
        .global sm4_encrypt_block
        .type sm4_encrypt_block, @function
sm4_encrypt_block:
        load_word X0, 0
        load_word X1, 4
        load_word X2, 8
        load_word X3, 12
        lla SBOX, sm4_sbox
        addi KEYS_END, KEYS, 128
1:      xor SHARED, X2, X3
        round X0, X1, 0
        round X1, X0, 4
        xor SHARED, X0, X1
        round X2, X3, 8
        round X3, X2, 12
        addi KEYS, KEYS, 16
        bne KEYS, KEYS_END, 1b
        store_word X3, 0
        store_word X2, 4
        store_word X1, 8
        store_word X0, 12
        ret
        .size sm4_encrypt_block, . - sm4_encrypt_block

#endif
