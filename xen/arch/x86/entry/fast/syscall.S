/*
 * The SYSCALL instruction in 64-bit code, and the fast path of a process's system call.
 *
 * A process and its kernel use the same instruction from the same ring, so only the mode that the
 * entry page records tells a system call from a hypercall. A system call is not for the hypervisor
 * at all. It is passed on to the guest's kernel at the cost of one CR3 write, which flushes nothing
 * when each root has its own PCID.
 *
 * C twin: pv_system_call(), with pv_enter_callback().
 */
#include "arch/x86/entry/fast/fast_path.inc"

/* This callback frame has no error code. */
#define EXTRA_WORDS 0

        in_hot_page

/*
 * Root: the guest's. Stack: still the guest's, so unusable. %rcx, %r11: its RIP and flags, which
 * SYSCALL put there. Once saved, they are the two registers that the fast paths work with.
 */
function entry_syscall
        mov     %rsp, TRAP_FRAME(RSP)
        mov     %rcx, TRAP_FRAME(RIP)
        mov     %r11, TRAP_FRAME(RFLAGS)
        lea     TRAP_FRAME(VECTOR), %rsp
        cmpb    $0, PAGE(ENTRY_SLOW)
        jne     slow_syscall
        cmpb    $MODE_KERNEL, PAGE(ENTRY_MODE)
        je      fast_hypercall

/* Root: guest user. Stack: the entry page. %rcx: free. %r11: the guest's flags. */
function fast_user_syscall
        begin_callback abandon_syscall

        /* SYSCALL copied RIP to %rcx and the flags to %r11, so each appears twice. */
        may_fault abandon_syscall, mov %r11, CALLBACK_R11(EXTRA_WORDS)(%rcx)
        may_fault abandon_syscall, mov %r11, CALLBACK_RFLAGS(%rcx)
        mov     TRAP_FRAME(RIP), %r11
        may_fault abandon_syscall, mov %r11, CALLBACK_RCX(EXTRA_WORDS)(%rcx)
        may_fault abandon_syscall, mov %r11, CALLBACK_RIP(%rcx)
        may_fault abandon_syscall, movq $FLAT_RING3_CS64, CALLBACK_CS(%rcx)
        copy_to_guest TRAP_FRAME(RSP), CALLBACK_RSP(%rcx), abandon_syscall
        may_fault abandon_syscall, movq $FLAT_RING3_SS64, CALLBACK_SS(%rcx)
        forbid_guest_access

        /* Commit: nothing above changed the vCPU, and nothing below can fault. */
        lea     CALLBACK_RCX(EXTRA_WORDS)(%rcx), %rsp
        mov     PAGE(ENTRY_VCPU_INFO), %rcx
        commit_callback ENTRY_SYSCALL_CALLBACK, ENTRY_SYSCALL_MASKS, CALLBACK_CLEARS | FLAG_DF

/*
 * Gives up a system call or a hypercall, after a refusal or as the fix-up of a fault.
 * Root: guest kernel. Stack: not needed. %rcx, %r11: free. AC may be set.
 */
function abandon_syscall
        forbid_guest_access
        return_to_root_of_mode
        jmp     slow_syscall
