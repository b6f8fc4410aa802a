/*
 * A further CPU's way from a start-up IPI to C code. It runs as a copy in a page below 1 MiB, which
 * smp.c follows with an L4 that maps both that page and the hypervisor.
 */
#include "arch/x86/boot/long_mode.h"

#define TRAMPOLINE_CODE 8

#define OFFSET(symbol) ((symbol) - trampoline_start)

        .section .rodata
        .balign 8
        .globl  trampoline_start, trampoline_end, trampoline_stack, trampoline_entry

/* Real mode. %cs: the page. */
        .code16
trampoline_start:
        cli
        cld
        mov     %cs, %ax
        mov     %ax, %ds
        movzwl  %ax, %ebp
        shl     $4, %ebp

        lea     OFFSET(.Lgdt)(%ebp), %eax
        mov     %eax, OFFSET(.Lgdt_base)
        lea     OFFSET(.Llong_mode)(%ebp), %eax
        mov     %eax, OFFSET(.Lfar_pointer)
        lgdtl   OFFSET(.Lgdt_register)

        lift_firmware_limits
        lea     PAGE_SIZE(%ebp), %eax
        enter_long_mode
        ljmpl   *OFFSET(.Lfar_pointer)

        .code64
.Llong_mode:
        clear_data_segments

        /* A CPU that wakes after it was given up on finds no stack. */
        xor     %esp, %esp
        xchg    %rsp, trampoline_stack(%rip)
        test    %rsp, %rsp
        jz      .Lhalt

        xor     %ebp, %ebp
        call    *trampoline_entry(%rip)
.Lhalt:
        hlt
        jmp     .Lhalt

        .balign 8
trampoline_stack:
        .quad   0
trampoline_entry:
        .quad   0
.Lgdt:
        .quad   0, BOOT_CODE_DESCRIPTOR
.Lgdt_register:
        .word   TRAMPOLINE_CODE + 7
.Lgdt_base:
        .long   0
.Lfar_pointer:
        .long   0
        .word   TRAMPOLINE_CODE
trampoline_end:

        .section .note.GNU-stack, "", @progbits
