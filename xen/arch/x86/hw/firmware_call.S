/* Calls UEFI code. It may use the x87 and SSE registers, which hold a guest's state. */

/* The frame on the firmware's stack: room for four arguments, the fifth, and the FPU's image. */
#define FIFTH_ARGUMENT 32
#define DEFAULT_MXCSR  40
#define FPU_IMAGE      48
#define FRAME_SIZE     (FPU_IMAGE + 512)

        .text
        .globl  hw_call_firmware
        .hidden hw_call_firmware
        .type   hw_call_firmware, @function

/* %rdi: function. %rsi: arguments. %rdx: stack. Both conventions preserve %rbx and %rbp. */
hw_call_firmware:
        push    %rbp
        mov     %rsp, %rbp
        push    %rbx
        lea     -FRAME_SIZE(%rdx), %rsp

        mov     %cr0, %rbx
        clts
        fxsave64 FPU_IMAGE(%rsp)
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

        /* Some firmware returns with interrupts on. */
        cli
        fxrstor64 FPU_IMAGE(%rsp)
        mov     %rbx, %cr0
        mov     -8(%rbp), %rbx
        leave
        ret

/* A retpoline: speculation of its return ends at the INT3. */
.Ljump_to_function:
        call    1f
        int3
1:      mov     %rdi, (%rsp)
        ret
        .size   hw_call_firmware, . - hw_call_firmware

        .section .note.GNU-stack, "", @progbits
