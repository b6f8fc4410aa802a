/*
 * Calls UEFI code. It may use the x87 and SSE registers, which hold a guest's state. All that must
 * be restored waits on the caller's stack, so the way back needs nothing that the firmware has had.
 */

/* The frame on the firmware's stack: room for four arguments, and the fifth. */
#define FIFTH_ARGUMENT 32
#define DEFAULT_MXCSR  40
#define FRAME_SIZE     48

/* With the return address and the nine words that are pushed, it lies at a multiple of 16. */
#define FPU_IMAGE_SIZE 512

/* The APIC holds back every interrupt while the task priority is this high. */
#define HIGHEST_PRIORITY 15

        .bss
        .balign 8
.Lcallers_stack:
        .skip   8

        .text
        .globl  hw_call_firmware, hw_abandon_firmware
        .hidden hw_call_firmware, hw_abandon_firmware
        .type   hw_call_firmware, @function
        .type   hw_abandon_firmware, @function

/* %rdi: function. %rsi: arguments. %rdx: stack. */
hw_call_firmware:
        push    %rbp
        mov     %rsp, %rbp
        .irp    register, rbx, r12, r13, r14, r15
        push    %\register
        .endr
        pushfq
        mov     %cr0, %rax
        push    %rax
        mov     %cr8, %rax
        push    %rax
        sub     $FPU_IMAGE_SIZE, %rsp
        clts
        fxsave64 (%rsp)
        mov     %rsp, .Lcallers_stack(%rip)

        mov     $HIGHEST_PRIORITY, %eax
        mov     %rax, %cr8
        lea     -FRAME_SIZE(%rdx), %rsp
        fninit
        movl    $0x1f80, DEFAULT_MXCSR(%rsp)
        ldmxcsr DEFAULT_MXCSR(%rsp)

        mov     (%rsi), %rcx
        mov     8(%rsi), %rdx
        mov     16(%rsi), %r8
        mov     24(%rsi), %r9
        mov     32(%rsi), %rax
        mov     %rax, FIFTH_ARGUMENT(%rsp)
        call    .Ljump_to_function

/* %rax: the result. Stack and other registers: any. Some firmware returns with interrupts on. */
.Lreturn:
        cli
        mov     .Lcallers_stack(%rip), %rsp
        clts
        fxrstor64 (%rsp)
        add     $FPU_IMAGE_SIZE, %rsp
        pop     %rcx
        mov     %rcx, %cr8
        pop     %rcx
        mov     %rcx, %cr0
        popfq
        .irp    register, r15, r14, r13, r12, rbx, rbp
        pop     %\register
        .endr
        ret

/* A retpoline: speculation of its return ends at the INT3. */
.Ljump_to_function:
        call    1f
        int3
1:      mov     %rdi, (%rsp)
        ret
        .size   hw_call_firmware, . - hw_call_firmware

/* %rdi: the result. */
hw_abandon_firmware:
        mov     %rdi, %rax
        jmp     .Lreturn
        .size   hw_abandon_firmware, . - hw_abandon_firmware

        .section .note.GNU-stack, "", @progbits
