/* The core for RV32 with the Zksed extension. Its instructions take words as
 * they lie in memory, so the constants are byte-swapped and the data is not. */

#include "sm4_config.h"

#if SM4_CORE == SM4_CORE_RV32_ZKSED

#ifndef __riscv_zksed
        .option arch, +zksed
#endif

#define KEYS a0
#define IN a1
#define OUT a2
#define X0 a3
#define X1 a4
#define X2 a5
#define X3 a6

/* `step` is sm4ed or sm4ks. t0 holds the two words that two rounds share. */
.macro round step, word, other, at
        lw t1, \at(KEYS)
        xor t2, t0, \other
        xor t1, t1, t2
        .irp byte, 0, 1, 2, 3
        \step \word, \word, t1, \byte
        .endr
.endm

.macro four_rounds step, at
        xor t0, X2, X3
        round \step, X0, X1, \at
        round \step, X1, X0, \at+4
        xor t0, X0, X1
        round \step, X2, X3, \at+8
        round \step, X3, X2, \at+12
.endm

/* The key's bytes may lie at any address. */
.macro load_key_word word, at, fk
        li \word, \fk
        .irp i, 0, 1, 2, 3
        lbu t0, \at + \i(IN)
        slli t0, t0, 8 * \i
        xor \word, \word, t0
        .endr
.endm

        .section .text.sm4_expand_key, "ax", @progbits
        .balign 4
        .global sm4_expand_key
        .type sm4_expand_key, @function
sm4_expand_key:
        load_key_word X0, 0, 0xc6bab1a3
        load_key_word X1, 4, 0x5033aa56
        load_key_word X2, 8, 0x97917d67
        load_key_word X3, 12, 0xdc2270b2
        /* The constants CK stand in for round keys until each is replaced. */
        addi a1, KEYS, 128
        mv t0, KEYS
        li t1, 0
1:      sb t1, 0(t0)
        addi t1, t1, 7
        addi t0, t0, 1
        bne t0, a1, 1b
1:      four_rounds sm4ks, 0
        sw X0, 0(KEYS)
        sw X1, 4(KEYS)
        sw X2, 8(KEYS)
        sw X3, 12(KEYS)
        addi KEYS, KEYS, 16
        bne KEYS, a1, 1b
        ret
        .size sm4_expand_key, . - sm4_expand_key

        .section .text.sm4_encrypt_block, "ax", @progbits
        .balign 4
        .global sm4_encrypt_block
        .type sm4_encrypt_block, @function
sm4_encrypt_block:
        lw X0, 0(IN)
        lw X1, 4(IN)
        lw X2, 8(IN)
        lw X3, 12(IN)
        .irp at, 0, 16, 32, 48, 64, 80, 96, 112
        four_rounds sm4ed, \at
        .endr
        sw X3, 0(OUT)
        sw X2, 4(OUT)
        sw X1, 8(OUT)
        sw X0, 12(OUT)
        ret
        .size sm4_encrypt_block, . - sm4_encrypt_block

#endif
