/*
 * The switcher's fast paths. They run on the guest's own roots, and each has a C twin in pv that
 * defines its behaviour.
 *
 * A path checks, then accesses guest memory, then commits. Before the commit it changes no register
 * but %rcx, %r11 and %rsp, whose values are in the entry page, so that a failed check or a fault
 * can enter the slow path with the vCPU unchanged. There is no indirect branch and no `ret`.
 *
 * An event that becomes pending after a check comes with an IPI, which takes the slow path.
 */
#include "arch/x86/entry/macros.inc"

#define INFO_PENDING 0
#define INFO_MASK    1
#define INFO_CR2     16

/* No frame or argument that the switcher touches reaches this far from its pointer. */
#define MARGIN 128

#define WALK_CACHE_EMPTY 1
#define PCID_MASK        0xfff
#define SELF_DOMAIN      0x7ff0

/* Sets the carry flag if a pointer is in or near the hypervisor's range. */
.macro compare_with_hypervisor pointer, scratch
        mov     \pointer, \scratch
        sub     .Lrange_start(%rip), \scratch
        cmp     .Lrange_size(%rip), \scratch
.endm

/* Makes %rcx safe to follow, even speculatively: the conditional move is not predicted. */
.macro check_guest_pointer
        compare_with_hypervisor %rcx, %r11
        jb      slow_syscall
        cmovb   .Lnull(%rip), %rcx
.endm

.macro require_canonical value, scratch
        mov     \value, \scratch
        shl     $16, \scratch
        sar     $16, \scratch
        cmp     \value, \scratch
        jne     slow_syscall
.endm

.macro copy from, to
        mov     \from, %r11
        mov     %r11, \to
.endm

/* Loads the kernel root, and gives the top of the kernel stack, which stack_switch has checked. */
.macro begin_callback refusal
        load_guest_root ENTRY_KERNEL_CR3, %rcx
        mov     PAGE(ENTRY_VCPU_INFO), %rcx
        cmpw    $0, INFO_PENDING(%rcx)          /* neither pending nor masked */
        jne     \refusal
        mov     PAGE(ENTRY_KERNEL_SP), %rcx
        and     $~15, %rcx
        allow_guest_access
.endm

/* %rcx: vcpu_info. %rsp: the guest's new stack. The callback's address was checked when set. */
.macro commit_callback address, masks_events, cleared_flags
        movzbl  PAGE(\masks_events), %r11d
        mov     %r11b, INFO_MASK(%rcx)
        swapgs
        movb    $MODE_KERNEL, PAGE(ENTRY_MODE)
        incq    PAGE(ENTRY_FAST_SWITCHING)
        mov     FRAME(FRAME_RFLAGS), %r11
        and     $~(\cleared_flags), %r11
        mov     PAGE(\address), %rcx
        sysretq
.endm

        .section .text.switcher, "ax"

/* Root: the guest's. Stack: the guest's. %rcx, %r11: its RIP and flags. */
function entry_syscall
        mov     %rsp, FRAME(FRAME_RSP)
        mov     %rcx, FRAME(FRAME_RIP)
        mov     %r11, FRAME(FRAME_RFLAGS)
        lea     FRAME(0), %rsp
        cmpb    $0, PAGE(ENTRY_SLOW)
        jne     slow_syscall
        cmpb    $MODE_KERNEL, PAGE(ENTRY_MODE)
        je      fast_hypercall

function fast_user_syscall
        begin_callback abandon_user_syscall
        mov     %r11, -48(%rcx)
        mov     %r11, -24(%rcx)
        copy    FRAME(FRAME_RIP), -56(%rcx)
        mov     %r11, -40(%rcx)
        movq    $FLAT_RING3_CS64, -32(%rcx)
        copy    FRAME(FRAME_RSP), -16(%rcx)
        movq    $FLAT_RING3_SS64, -8(%rcx)
        forbid_guest_access

        /* Commit: nothing above changed the vCPU, and nothing below can fault. */
        lea     -56(%rcx), %rsp
        mov     PAGE(ENTRY_VCPU_INFO), %rcx
        commit_callback ENTRY_SYSCALL_CALLBACK, ENTRY_SYSCALL_MASKS, CALLBACK_CLEARS | FLAG_DF

/* Root: guest kernel. Stack: entry page. %rax: the hypercall's number. */
function fast_hypercall
        cmp     $__HYPERVISOR_iret, %rax
        je      fast_iret
        cmp     $__HYPERVISOR_mmu_update, %rax
        je      slow_syscall

        /* The rest return by SYSRET, and deliver no event. */
        test    $FLAG_TF, %r11d
        jnz     slow_syscall
        require_canonical %rcx, %r11
        mov     PAGE(ENTRY_VCPU_INFO), %rcx
        cmpw    $1, INFO_PENDING(%rcx)          /* pending and unmasked */
        je      slow_syscall

        cmp     $__HYPERVISOR_mmuext_op, %rax
        je      fast_invlpg
        cmp     $__HYPERVISOR_set_segment_base, %rax
        je      fast_set_segment_base
        cmp     $__HYPERVISOR_stack_switch, %rax
        jne     slow_syscall

/* %rdi: SS. %rsi: the stack pointer. */
function fast_stack_switch
        compare_with_hypervisor %rsi, %r11
        jb      slow_syscall
        mov     %di, PAGE(ENTRY_KERNEL_SS)
        mov     %rsi, PAGE(ENTRY_KERNEL_SP)

.Lreturn_zero:
        incq    PAGE(ENTRY_FAST_STAYING)
        xor     %eax, %eax
        mov     FRAME(FRAME_RIP), %rcx
        mov     FRAME(FRAME_RFLAGS), %r11
        mov     FRAME(FRAME_RSP), %rsp
        sysretq

/* %edi: a SEGBASE_* number. %rsi: the base. */
function fast_set_segment_base
        cmp     $SEGBASE_GS_KERNEL, %edi
        ja      slow_syscall
        require_canonical %rsi, %r11
        testb   $MAY_FSGSBASE, PAGE(ENTRY_MAY)
        jz      .Lwrite_base_msr
        cmp     $SEGBASE_GS_USER, %edi
        jb      .Lwrite_fs_base
        ja      .Lwrite_gs_base
        swapgs
        wrgsbase %rsi
        swapgs
        jmp     .Lreturn_zero
.Lwrite_fs_base:
        wrfsbase %rsi
        jmp     .Lreturn_zero
.Lwrite_gs_base:
        wrgsbase %rsi
        jmp     .Lreturn_zero

.Lwrite_base_msr:
        mov     $MSR_FS_BASE, %ecx
        cmp     $SEGBASE_GS_USER, %edi
        jb      1f
        mov     $MSR_SHADOW_GS_BASE, %ecx
        je      1f
        mov     $MSR_GS_BASE, %ecx
1:      mov     %rdx, %r11
        mov     %esi, %eax
        mov     %rsi, %rdx
        shr     $32, %rdx
        wrmsr
        mov     %r11, %rdx
        jmp     .Lreturn_zero

/* %rdi: the operations. %esi: their count. %rdx: where to count them. %r10w: the domain. */
function fast_invlpg
        cmp     $1, %esi
        jne     slow_syscall
        test    %rdx, %rdx
        jnz     slow_syscall
        cmp     $SELF_DOMAIN, %r10d
        jne     slow_syscall
        testb   $MAY_INVLPG, PAGE(ENTRY_MAY)
        jz      slow_syscall
        mov     %rdi, %rcx
        check_guest_pointer
        allow_guest_access
        mov     (%rcx), %r11d
        mov     8(%rcx), %rcx
        forbid_guest_access
        cmp     $MMUEXT_INVLPG_LOCAL, %r11d
        jne     slow_syscall
        require_canonical %rcx, %r11

        /* Commit. */
        invlpg  (%rcx)
        movq    $WALK_CACHE_EMPTY, PAGE(ENTRY_WALKED_PAGE)
        incq    PAGE(ENTRY_FAST_FLUSHES)

        /* Without the no-flush bit, the user root's next load flushes it anyway. */
        mov     PAGE(ENTRY_USER_CR3), %r11
        btr     $63, %r11
        jnc     .Lreturn_zero
        testb   $MAY_INVPCID, PAGE(ENTRY_MAY)
        jz      .Lowe_user_flush
        and     $PCID_MASK, %r11d
        mov     %r11, PAGE(ENTRY_INVPCID)
        mov     %rcx, PAGE(ENTRY_INVPCID + 8)
        xor     %ecx, %ecx
        invpcid PAGE(ENTRY_INVPCID), %rcx
        jmp     .Lreturn_zero
.Lowe_user_flush:
        mov     %r11, PAGE(ENTRY_USER_CR3)
        jmp     .Lreturn_zero

/* The guest's stack holds RAX, R11, RCX, flags, RIP, CS, RFLAGS, RSP and SS. */
function fast_iret
        mov     FRAME(FRAME_RSP), %rcx
        check_guest_pointer
        allow_guest_access
        copy    0(%rcx), SCRATCH_RAX
        copy    8(%rcx), SCRATCH_R11
        copy    16(%rcx), SCRATCH_RCX
        copy    32(%rcx), EXIT(FRAME_RIP)
        copy    56(%rcx), EXIT(FRAME_RSP)
        movzwl  40(%rcx), %r11d
        mov     %r11, EXIT(FRAME_CS)
        movzwl  64(%rcx), %r11d
        or      $3, %r11d
        mov     %r11, EXIT(FRAME_SS)
        mov     48(%rcx), %r11
        testl   $VGCF_in_syscall, 24(%rcx)
        forbid_guest_access
        jnz     slow_syscall

        mov     PAGE(ENTRY_VCPU_INFO), %rcx
        cmpb    $0, INFO_PENDING(%rcx)
        je      1f
        test    $FLAG_IF, %r11d
        jnz     slow_syscall

        /* Commit. From here only IRETQ can fault, and that is the guest's fault at its target. */
1:      test    $FLAG_IF, %r11d
        setz    INFO_MASK(%rcx)
        and     $GUEST_FLAGS, %r11d
        or      $FLAG_IF | FLAG_FIXED, %r11d
        mov     %r11, EXIT(FRAME_RFLAGS)
        lea     SCRATCH_RAX, %rsp
        pop     %rax
        mov     EXIT(FRAME_CS), %ecx
        not     %ecx
        test    $3, %cl
        jz      .Liret_to_user

        orb     $3, EXIT(FRAME_CS)
        incq    PAGE(ENTRY_FAST_STAYING)
        pop     %r11
        pop     %rcx
        jmp     entry_iretq

.Liret_to_user:
        swapgs
        movb    $MODE_USER, PAGE(ENTRY_MODE)
        incq    PAGE(ENTRY_FAST_SWITCHING)
        load_guest_root ENTRY_USER_CR3, %rcx
        pop     %r11
        pop     %rcx

/* Root: the guest's. Stack: the exit frame. All other registers are the guest's. */
function entry_clear_and_iretq
        clear_cpu_buffers
function entry_iretq
        iretq

/* Root: the guest's. Stack: the entry page's frame, complete. The fault came from ring 3. */
function fast_page_fault
        mov     %rcx, SCRATCH_RCX
        mov     %r11, SCRATCH_R11
        mov     %cr2, %rcx
        mov     %rcx, PAGE(ENTRY_FAULT_ADDRESS)
        cmpb    $MODE_USER, PAGE(ENTRY_MODE)
        jne     .Lslow_page_fault
        cmpb    $0, PAGE(ENTRY_SLOW)
        jne     .Lslow_page_fault

        /* LDT pages are mapped on demand. */
        compare_with_hypervisor %rcx, %r11
        jb      .Lslow_page_fault

        begin_callback abandon_page_fault
        copy    SCRATCH_RCX, -64(%rcx)
        copy    SCRATCH_R11, -56(%rcx)
        copy    FRAME(FRAME_ERROR_CODE), -48(%rcx)
        copy    FRAME(FRAME_RIP), -40(%rcx)
        movzwl  FRAME(FRAME_CS), %r11d
        mov     %r11, -32(%rcx)
        copy    FRAME(FRAME_RFLAGS), -24(%rcx)
        copy    FRAME(FRAME_RSP), -16(%rcx)
        movzwl  FRAME(FRAME_SS), %r11d
        mov     %r11, -8(%rcx)
        forbid_guest_access

        /* Commit. */
        lea     -64(%rcx), %rsp
        mov     PAGE(ENTRY_VCPU_INFO), %rcx
        copy    PAGE(ENTRY_FAULT_ADDRESS), INFO_CR2(%rcx)
        commit_callback ENTRY_FAULT_HANDLER, ENTRY_FAULT_MASKS, CALLBACK_CLEARS

/* Without XPTI, C code runs on the guest's root, and expects that of the guest's mode. */
.macro return_to_root_of_mode
        cmpq    $0, PAGE(ENTRY_HYPERVISOR_CR3)
        jne     .Lleaving_anyway\@
        cmpb    $MODE_USER, PAGE(ENTRY_MODE)
        jne     .Lleaving_anyway\@
        load_guest_root ENTRY_USER_CR3, %rcx
.Lleaving_anyway\@:
.endm

/* These two also end a fault in the paths above. */
function abandon_page_fault
        return_to_root_of_mode
.Lslow_page_fault:
        mov     SCRATCH_RCX, %rcx
        mov     SCRATCH_R11, %r11
        jmp     slow_trap

function abandon_user_syscall
        forbid_guest_access
        return_to_root_of_mode
        jmp     slow_syscall

        .balign 8
switcher_constants:
.Lrange_start:
        .quad   HYPERVISOR_START - MARGIN
.Lrange_size:
        .quad   HYPERVISOR_END - HYPERVISOR_START + 2 * MARGIN
.Lnull:
        .quad   0
        .globl  switcher_data_selector
switcher_data_selector:
        .word   SELECTOR_DATA
