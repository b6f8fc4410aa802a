/* Code that tests return to with an iret frame.  Each piece ends in a trap. */
#include "layout.h"

.macro snippet name
        .globl  \name
\name:
.endm

        .text
snippet do_nops
        nop
        nop
snippet do_ud2
        ud2

snippet do_syscall
        syscall
        ud2

snippet do_sysenter
        sysenter
        ud2

snippet do_int80
        int     $0x80
        ud2

snippet do_spin
        jmp     do_spin

/* Numbers the registers in the order of struct trap_frame, then makes two system calls. */
snippet do_fill_registers
        number = 1
.irp reg, r15, r14, r13, r12, r11, r10, r9, r8, rbp, rdi, rsi, rdx, rcx, rbx, rax
        movabs  $0x0101010101010101 * number, %\reg
        number = number + 1
.endr
        syscall
        syscall
        ud2

snippet do_ud2_on_new_stack
        mov     %rax, %rsp
        ud2

        .section .text.pages, "ax"
        .balign PAGE_SIZE
        .code32
snippet page32
snippet do_int80_32
        int     $0x80
snippet do_ud2_32
        ud2

snippet do_sysenter_32
        sysenter
        ud2

snippet do_syscall_32
        syscall
        ud2
