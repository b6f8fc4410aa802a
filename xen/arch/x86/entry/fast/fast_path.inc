/*
 * What the fast paths share. A fast path finishes an entry without loading the hypervisor root.
 *
 * Each has a twin in C, which defines its behaviour and handles every case. The assembly takes only
 * the common case, so it never needs to report an error: it gives up, and the twin starts afresh.
 * For that to work, a path goes in three steps:
 *
 *  1. Check that this is the common case.
 *  2. Access the guest's memory, which may fault.
 *  3. Commit: change the vCPU, and return to it.
 *
 * Before the commit it changes no register but %rcx, %r11 and %rsp, whose values are in the entry
 * page. Rare states, such as breakpoints or dirty tracking, are not tested one by one: C sums them
 * up in the entry page's `slow` byte.
 *
 * An event is the PV guest's form of an interrupt. Its kernel shares a struct vcpu_info with the
 * hypervisor, in which one byte says that an event is pending and the next masks events. Only C
 * delivers them. One that becomes pending just after a check is not lost, since its sender also
 * sends an IPI, which takes the slow path as soon as the guest runs.
 */
#include "arch/x86/entry/switcher.inc"

/* Sets the carry flag ("below") if a pointer is in or near the hypervisor's range. */
.macro compare_with_hypervisor pointer, scratch
        mov     \pointer, \scratch
        sub     forbidden_range_start(%rip), \scratch
        cmp     forbidden_range_size(%rip), \scratch
.endm

/*
 * Ring 0 can read the hypervisor's pages, so a guest's pointer must not lead there. This makes %rcx
 * safe to follow even if the CPU mispredicts the jump, since a conditional move is never predicted.
 */
.macro check_guest_pointer
        compare_with_hypervisor %rcx, %r11
        jb      slow_syscall
        cmovb   null_pointer(%rip), %rcx
.endm

/* An address is canonical if its top 17 bits are equal. Many instructions fault on any other. */
.macro require_canonical value, scratch
        mov     \value, \scratch
        shl     $16, \scratch
        sar     $16, \scratch
        cmp     \value, \scratch
        jne     slow_syscall
.endm

/* These two move one word through %r11, and go to `resume` if the guest's side of it faults. */
.macro copy_to_guest from, to, resume
        mov     \from, %r11
        may_fault \resume, mov %r11, \to
.endm

.macro copy_from_guest from, to, resume
        may_fault \resume, mov \from, %r11
        mov     %r11, \to
.endm

/*
 * Starts to enter the guest's kernel from a process. The kernel's stack and vcpu_info are mapped
 * only on the kernel root, so that is loaded first, and `refusal` must undo it. Events must be
 * neither pending nor masked; then the callback frame's saved mask is 0 and its flags need no
 * change.
 *
 * It leaves the top of the kernel stack in %rcx. That was checked against the hypervisor's range
 * when it was set, by fast_stack_switch or pv_update_fast_paths().
 */
.macro begin_callback refusal
        load_guest_root ENTRY_KERNEL_CR3, %rcx
        mov     PAGE(ENTRY_VCPU_INFO), %rcx
        cmpw    $0, INFO_PENDING_AND_MASK(%rcx)
        jne     \refusal
        mov     PAGE(ENTRY_KERNEL_SP), %rcx
        and     $~15, %rcx
        allow_guest_access
.endm

/*
 * Enters the guest's kernel. %rcx: vcpu_info. %rsp: the callback frame.
 *
 * The kernel cannot run SWAPGS in ring 3, so this does it. SYSRET will do, because the callback
 * frame holds the old %rcx and %r11, and C has checked that the address is canonical (E1). The
 * buffers need no clearing: they hold only this guest's data and hypervisor addresses, and its
 * kernel may see those.
 */
.macro commit_callback address, masks_events, cleared_flags
        movzbl  PAGE(\masks_events), %r11d
        mov     %r11b, INFO_MASK(%rcx)
        swapgs
        movb    $MODE_KERNEL, PAGE(ENTRY_MODE)
        incq    PAGE(ENTRY_FAST_SWITCHING)
        mov     TRAP_FRAME(RFLAGS), %r11
        and     $~(\cleared_flags), %r11
        mov     PAGE(\address), %rcx
        sysretq
.endm

/*
 * Undoes begin_callback's change of root. Under XPTI the slow path leaves the guest's roots anyway.
 * Without it, C runs on the guest's root, and expects that of the guest's mode.
 */
.macro return_to_root_of_mode
        cmpq    $0, PAGE(ENTRY_HYPERVISOR_CR3)
        jne     .Lroot_will_do\@
        cmpb    $MODE_USER, PAGE(ENTRY_MODE)
        jne     .Lroot_will_do\@
        load_guest_root ENTRY_USER_CR3, %rcx
.Lroot_will_do\@:
.endm
