/*
 * NMIs and machine checks (#MC), which arrive even while interrupts are off (E5).
 *
 * They can come between any two instructions of the switcher, so the interrupted CS says nothing
 * about the root or the stack. Their gates therefore have stacks of their own in the entry page,
 * and the page itself says whether the root must change: a root that maps the whole hypervisor has
 * an entry page whose hypervisor_cr3 is 0.
 *
 * The interrupted code may be half way through saving or restoring a vCPU, so this path leaves the
 * vCPU alone, and puts back every register and the root that it found. C notes the event and sends
 * itself an interrupt, which brings the CPU back at a safe moment.
 */
#include "arch/x86/entry/emergency_stacks.h"
#include "arch/x86/entry/switcher.inc"

        in_cold_page

/* Root: any. Stack: its own, with the vector above the CPU's five words. Registers: anyone's. */
function async_event
        forbid_guest_access
        push    %rax
        push    %rcx
        push    %rdi
        mov     3 * 8(%rsp), %rdi               /* the vector, under those three */
        mov     PAGE(ENTRY_HYPERVISOR_CR3), %rax
        test    %rax, %rax
        jz      .Lon_full_root
        mov     %cr3, %rcx
        mov     %rax, %cr3
        mov     %rcx, %rax

/* Root: maps the hypervisor. Stack: out of reach if that changed. %rax: the old root, or 0. */
.Lon_full_root:
        mov     %rsp, %rcx
        mov     PAGE(ENTRY_STACK_TOP), %rsp
        sub     $NMI_STACK, %rsp
        cmp     $VECTOR_NMI, %edi
        je      call_async_handler
        sub     $MACHINE_CHECK_STACK - NMI_STACK, %rsp
        jmp     call_async_handler

        .text

/* Root: maps the hypervisor. Stack: an emergency stack. %edi: the vector. The rest are kept. */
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

        in_cold_page

/*
 * Root: maps the hypervisor. Stack: not needed. %rax: the old root, or 0. %rcx: the gate's stack.
 * A value read from CR3 never has the no-flush bit, so this load flushes, which is always safe.
 */
function return_from_async_event
        mov     %rcx, %rsp
        test    %rax, %rax
        jz      .Lon_old_root
        mov     %rax, %cr3
.Lon_old_root:
        pop     %rdi
        pop     %rcx
        pop     %rax
        add     $8, %rsp
        testb   $3, EXIT_CS(%rsp)               /* the CPU's five words have an exit frame's form */
        jnz     .Lback_to_guest

        /* The interrupted code may be an exit that has already cleared the buffers. */
        clear_cpu_buffers
        iretq

/*
 * Root: the guest's. Stack: the gate's. Another vCPU may have spoilt the descriptors of this one's
 * CS and SS, so even this IRETQ can fault, and its fix-up expects the exit frame.
 */
.Lback_to_guest:
        popq    EXIT_FRAME(RIP)
        popq    EXIT_FRAME(CS)
        popq    EXIT_FRAME(RFLAGS)
        popq    EXIT_FRAME(RSP)
        popq    EXIT_FRAME(SS)
        lea     EXIT_FRAME(RIP), %rsp
        jmp     clear_and_iretq
