/*
 * memcpy and memset. A REP instruction is slow to start, so short runs use plain moves. Only whole
 * words are repeated: that is fast on CPUs from before ERMS too. The direction flag is clear.
 */

#define REP_THRESHOLD 128

/* These directives let a backtrace go on to the caller. */
        .cfi_sections .debug_frame

        .text

/* %rdi: to. %rsi: from. %rdx: size. Copies upwards, which memmove relies on. */
        .globl  memcpy
        .hidden memcpy
        .type   memcpy, @function
memcpy:
        .cfi_startproc
        mov     %rdi, %rax
        cmp     $REP_THRESHOLD, %rdx
        jae     .Lcopy_long
        sub     $8, %edx
        jb      .Lcopy_tail
.Lcopy_word:
        mov     (%rsi), %rcx
        mov     %rcx, (%rdi)
        add     $8, %rsi
        add     $8, %rdi
        sub     $8, %edx
        jae     .Lcopy_word
.Lcopy_tail:
        test    $4, %dl
        jz      .Lcopy_bytes
        mov     (%rsi), %ecx
        mov     %ecx, (%rdi)
        add     $4, %rsi
        add     $4, %rdi
.Lcopy_bytes:
        and     $3, %edx
        jz      .Lcopied
.Lcopy_byte:
        movzbl  (%rsi), %ecx
        mov     %cl, (%rdi)
        inc     %rsi
        inc     %rdi
        dec     %edx
        jnz     .Lcopy_byte
.Lcopied:
        ret
.Lcopy_long:
        mov     %rdx, %rcx
        shr     $3, %rcx
        rep movsq
        jmp     .Lcopy_tail
        .cfi_endproc
        .size   memcpy, . - memcpy

/* %rdi: to. %sil: byte. %rdx: size. */
        .globl  memset
        .hidden memset
        .type   memset, @function
memset:
        .cfi_startproc
        mov     %rdi, %r8
        movzbl  %sil, %esi
        movabs  $0x0101010101010101, %rax
        imul    %rsi, %rax
        cmp     $REP_THRESHOLD, %rdx
        jae     .Lfill_long
        sub     $8, %edx
        jb      .Lfill_tail
.Lfill_word:
        mov     %rax, (%rdi)
        add     $8, %rdi
        sub     $8, %edx
        jae     .Lfill_word
.Lfill_tail:
        and     $7, %edx
        jz      .Lfilled
.Lfill_byte:
        mov     %al, (%rdi)
        inc     %rdi
        dec     %edx
        jnz     .Lfill_byte
.Lfilled:
        mov     %r8, %rax
        ret
.Lfill_long:
        mov     %rdx, %rcx
        shr     $3, %rcx
        rep stosq
        jmp     .Lfill_tail
        .cfi_endproc
        .size   memset, . - memset

        .section .note.GNU-stack, "", @progbits
