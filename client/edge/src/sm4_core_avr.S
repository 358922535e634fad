/* The three AVR cores.
 *
 *   speed    four rounds unrolled; the S-box in RAM
 *   low RAM  four rounds unrolled; the S-box in flash
 *   small    one round, shared with the key schedule; the S-box in flash
 *
 * The state stays in registers, so rotating by whole bytes is free. The S-box is
 * aligned to 256 bytes, so its input is built in ZL, with no address arithmetic.
 * A word is named by its first register, which holds its most significant byte.
 * The T flag is set while a key is being expanded. */

#include "sm4_config.h"
#include "sm4_sbox.h"

#ifdef SM4_CORE_IS_AVR

#define COUNT r0
#define ZERO r1
#define ZL r30
#define ZH r31
#define X0 6
#define X1 10
#define X2 14
#define X3 18
/* The S-box's output x, held as y = rotl(x, 24). */
#define ROTATED 22

        .section .progmem.sm4_fk, "a", @progbits
fk:     .byte 0xa3, 0xb1, 0xba, 0xc6, 0x56, 0xaa, 0x33, 0x50
        .byte 0x67, 0x7d, 0x91, 0x97, 0xb2, 0x70, 0x22, 0xdc

#if SM4_CORE == SM4_CORE_AVR_SPEED
#define LOOK_UP ld
        .global __do_copy_data
        .section .data.sm4_sbox, "aw", @progbits
#else
#define LOOK_UP lpm
        /* The linker keeps this section in the first 64 KiB, within lpm's reach. */
        .section .progmem.sm4_sbox, "a", @progbits
#endif
        .balign 256
sbox:   .byte SM4_SBOX

/* to ^= rotl(from, 8 * bytes) */
.macro xor_word to, from, bytes=0
        .irp i, 0, 1, 2, 3
        eor \to + \i, \from + ((\i + \bytes) & 3)
        .endr
.endm

.macro move_word to, from
        movw \to, \from
        movw \to + 2, \from + 2
.endm

.macro set_count n
        ldi ZL, \n
        mov COUNT, ZL
.endm

.macro rotate_one_bit
        lsl ROTATED + 3
        rol ROTATED + 2
        rol ROTATED + 1
        rol ROTATED
        adc ROTATED + 3, ZERO
.endm

/* x = S(a ^ b ^ c ^ the next word at X) */
.macro substitute a, b, c
        .irp i, 0, 1, 2, 3
        ld ZL, X+
        eor ZL, \a + \i
        eor ZL, \b + \i
        eor ZL, \c + \i
        LOOK_UP ROTATED + ((\i + 1) & 3), Z
        .endr
.endm

/* L(x) = x ^ y ^ rotl(y ^ s, 2), where each byte of s is the XOR of x's four.
 * This adds the first two terms to `word`, and leaves the third in ROTATED. */
.macro diffuse word
        xor_word \word, ROTATED, 1
        xor_word \word, ROTATED
        mov ZL, ROTATED
        .irp i, 1, 2, 3
        eor ZL, ROTATED + \i
        .endr
        .irp i, 0, 1, 2, 3
        eor ROTATED + \i, ZL
        .endr
        rotate_one_bit
        rotate_one_bit
.endm

.macro round word, a, b, c
        substitute \a, \b, \c
        diffuse \word
        xor_word \word, ROTATED
.endm

        .section .text.sm4_core, "ax", @progbits

/* The key is XORed with FK into the start of the schedule, and taken from there
 * as if it were a block. */
        .global sm4_expand_key
        .type sm4_expand_key, @function
sm4_expand_key:
        push r28
        push r29
        movw r26, r24
        movw r28, r22
        ldi ZL, lo8(fk)
        ldi ZH, hi8(fk)
1:      ld r18, Y+
        lpm r19, Z+
        eor r18, r19
        st X+, r18
        cpi ZL, lo8(fk + 16)
        brne 1b
        pop r29
        pop r28
        movw r22, r24
        set
        rjmp load_state
        .size sm4_expand_key, . - sm4_expand_key

        .global sm4_encrypt_block
        .type sm4_encrypt_block, @function
sm4_encrypt_block:
        clt
load_state:
        .irp r, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 20, 21
        push \r
        .endr
        movw r26, r24
        movw ZL, r22
        .irp r, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21
        ld \r, Z+
        .endr
        ldi ZH, hi8(sbox)
#if SM4_CORE == SM4_CORE_AVR_SMALL
        set_count 32
        brtc one_round
#else
        set_count 8
        brtc four_rounds
        set_count 32
        rjmp write_constants
four_rounds:
        round X0, X1, X2, X3
        round X1, X2, X3, X0
        round X2, X3, X0, X1
        round X3, X0, X1, X2
        dec COUNT
        breq done
        rjmp four_rounds
done:   rjmp store_state
#endif

/* The constants CK stand in for round keys until each is replaced. */
write_constants:
        clr ZL
1:      st X+, ZL
        subi ZL, -7
        cpi ZL, lo8(7 * 128)
        brne 1b
        movw r26, r24

one_round:
        substitute X1, X2, X3
#if SM4_CORE == SM4_CORE_AVR_SMALL
        brts key_layer
        diffuse X0
        xor_word ROTATED, X0
#else
        rjmp key_layer
#endif
shift_words:
        move_word X0, X1
        move_word X1, X2
        move_word X2, X3
        move_word X3, ROTATED
        dec COUNT
        brne one_round
        rjmp store_state

/* The round key is X0 ^ x ^ rotl(x, 13) ^ rotl(x, 23); the last is rotl(y, 31). */
key_layer:
        ldi ZL, 13
        rcall add_and_rotate
        ldi ZL, 18
        rcall add_and_rotate
        xor_word ROTATED, X0
        sbiw r26, 4
        .irp i, 0, 1, 2, 3
        st X+, ROTATED + \i
        .endr
        rjmp shift_words

/* X0 ^= x, then rotates x left by ZL bits. */
add_and_rotate:
        xor_word X0, ROTATED, 1
1:      rotate_one_bit
        dec ZL
        brne 1b
        ret

store_state:
        pop ZH
        pop ZL
        brts 1f
        .irp r, 18, 19, 20, 21, 14, 15, 16, 17, 10, 11, 12, 13, 6, 7, 8, 9
        st Z+, \r
        .endr
1:      .irp r, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6
        pop \r
        .endr
        ret
        .size sm4_encrypt_block, . - sm4_encrypt_block

#endif
