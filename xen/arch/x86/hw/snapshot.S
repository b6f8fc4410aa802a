/* What it takes to leave evidence of a failure. */

        .text

/* %rdi: the snapshot. */
        .globl  hw_snapshot_registers
        .type   hw_snapshot_registers, @function
hw_snapshot_registers:
        mov     (%rsp), %rax
        mov     %rax, 0(%rdi)
        lea     8(%rsp), %rax
        mov     %rax, 8(%rdi)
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

/* %rdi: the argument. %rsi: the function. %rdx: the stack. */
        .globl  hw_run_on_stack
        .type   hw_run_on_stack, @function
hw_run_on_stack:
        mov     %rdx, %rsp
        call    1f
        ud2

/* A retpoline: speculation of its return ends at the INT3. */
1:      call    2f
        int3
2:      mov     %rsi, (%rsp)
        ret
        .size   hw_run_on_stack, . - hw_run_on_stack

/* %rdi: an address in the line. CLFLUSH keeps its place among this CPU's stores. */
        .globl  hw_flush_cache_line
        .type   hw_flush_cache_line, @function
hw_flush_cache_line:
        clflush (%rdi)
        ret
        .size   hw_flush_cache_line, . - hw_flush_cache_line

        .section .note.GNU-stack, "", @progbits
