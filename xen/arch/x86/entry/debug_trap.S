/*
 * Debug traps (#DB), which a guest can cause in ring 0 (E5).
 *
 * `mov ss` holds a debug trap back for one instruction. If that is SYSCALL, the trap comes at the
 * switcher's first instruction, while %rsp is still whatever the guest chose. SYSENTER with TF set
 * also traps after the change of ring. So this gate has a stack of its own, in the entry page, and
 * a debug trap in ring 0 is dropped.
 */
#include "arch/x86/entry/switcher.inc"

        in_cold_page

/* Root: any. Stack: its own, with a trap frame that lacks an error code. */
function debug_trap
        push    (%rsp)
        testb   $3, TRAP_CS(%rsp)
        jz      .Lin_ring0

        /* It came from the guest. Move the trap frame to where the slow path looks for it. */
        popq    TRAP_FRAME(VECTOR)
        popq    TRAP_FRAME(ERROR_CODE)
        popq    TRAP_FRAME(RIP)
        popq    TRAP_FRAME(CS)
        popq    TRAP_FRAME(RFLAGS)
        popq    TRAP_FRAME(RSP)
        popq    TRAP_FRAME(SS)
        jmp     slow_trap

/*
 * Root: any. Stack: its own, with a trap frame. Clearing TF ends the single steps, but it must last
 * for one more instruction at entry_sysenter, which has yet to save the guest's flags.
 */
.Lin_ring0:
        jump_if_trapped_at entry_sysenter, .Lresume
        andl    $~FLAG_TF, TRAP_RFLAGS(%rsp)
.Lresume:
        add     $TRAP_RIP, %rsp
        iretq
