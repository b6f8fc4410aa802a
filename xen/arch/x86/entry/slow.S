/*
 * The part of entry and exit that runs with the whole hypervisor mapped. It saves a guest's
 * registers straight into its vCPU, so a context switch copies nothing.
 */
#include "arch/x86/entry/macros.inc"

#define REGS(field) (REGS_FRAME + (field))(%rsp)

        .text

/* The guest's frame is in its own entry page, which only the direct map still shows. */
function save_trap
        cld
        mov     PAGE(ENTRY_REGS), %rsp
        add     $REGS_FRAME, %rsp
        push_registers
        mov     PAGE(ENTRY_VCPU_PAGE), %rcx
        .irp    field, FRAME_VECTOR, FRAME_ERROR_CODE, FRAME_RIP, FRAME_RFLAGS, FRAME_RSP
        mov     ENTRY_FRAME + \field(%rcx), %rax
        mov     %rax, REGS(\field)
        .endr
        .irp    field, FRAME_CS, FRAME_SS
        movzwl  ENTRY_FRAME + \field(%rcx), %eax
        mov     %rax, REGS(\field)
        .endr
        mov     PAGE(ENTRY_STACK_TOP), %rsp
        call    handle_guest_trap
        jmp     restore_guest

function entry_run_guests
        mov     PAGE(ENTRY_STACK_TOP), %rsp
        call    handle_first_exit
        jmp     restore_guest

/* The frame is built as the CPU would have, and SYSCALL's %rcx and %r11 come back from it. */
function save_syscall
        mov     PAGE(ENTRY_REGS), %rsp
        add     $REGS_FRAME + FRAME_SS + 8, %rsp
        mov     PAGE(ENTRY_VCPU_PAGE), %rcx
        push    $FLAT_RING3_SS64
        push    ENTRY_FRAME + FRAME_RSP(%rcx)
        mov     ENTRY_FRAME + FRAME_RFLAGS(%rcx), %r11
        push    %r11
        push    $FLAT_RING3_CS64
        mov     ENTRY_FRAME + FRAME_RIP(%rcx), %rcx
        push    %rcx
        push    $0
        push    $VECTOR_SYSCALL
        push_registers
        mov     PAGE(ENTRY_STACK_TOP), %rsp
        call    handle_syscall

/* %rax, %rdx: a struct entry_exit. */
function restore_guest
        mov     %rax, PAGE(ENTRY_EXIT_CR3)
        mov     PAGE(ENTRY_REGS), %rsp
        test    %edx, %edx
        pop_registers
        jz      exit_by_iretq
        mov     FRAME_RIP(%rsp), %rcx
        mov     FRAME_RFLAGS(%rsp), %r11
        jmp     exit_by_sysret

/* Stack: the CPU's, with a frame on it. */
function save_hypervisor_trap
        push_registers
        mov     %rsp, %rdi
        call    handle_hypervisor_trap
        pop_registers
        add     $FRAME_RIP, %rsp
        iretq

/* %edi: the vector. All other registers are kept. */
function call_async_handler
        cld
        .irp    name, rax, rcx, rdx, rsi, r8, r9, r10, r11
        push    %\name
        .endr
        call    handle_async_event
        .irp    name, r11, r10, r9, r8, rsi, rdx, rcx, rax
        pop     %\name
        .endr
        jmp     return_from_async_event
