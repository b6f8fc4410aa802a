/* Fills a struct register_snapshot. */

        .text

/* %rdi: the snapshot. */
        .globl  hw_snapshot_registers
        .type   hw_snapshot_registers, @function
hw_snapshot_registers:
        mov     (%rsp), %rax
        mov     %rax, 0(%rdi)
        mov     %rsp, 8(%rdi)
        pushfq
        popq    16(%rdi)
        mov     %rbx, 24(%rdi)
        mov     %rbp, 32(%rdi)
        mov     %r12, 40(%rdi)
        mov     %r13, 48(%rdi)
        mov     %r14, 56(%rdi)
        mov     %r15, 64(%rdi)
        ret
        .size   hw_snapshot_registers, . - hw_snapshot_registers

        .section .note.GNU-stack, "", @progbits
