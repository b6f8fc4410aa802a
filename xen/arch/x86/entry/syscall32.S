/*
 * The two instructions by which 32-bit processes make system calls: SYSENTER on Intel, and SYSCALL
 * on AMD. Neither passes a gate, so each stub makes the trap frame that a gate would have, with a
 * pseudo-vector, and takes the slow path.
 */
#include "arch/x86/entry/switcher.inc"

        in_hot_page

/*
 * Root: the guest's. Stack: just above the trap frame's RFLAGS. SYSENTER saves nothing, not even
 * RIP and RSP, and leaves the guest's NT, DF, AC and TF in force in ring 0 (E3). With TF set, a
 * debug trap comes before the first instruction here, which debug_trap.S allows for.
 */
function entry_sysenter
        pushfq
        push    $FLAG_FIXED
        popfq
        movq    $0, TRAP_FRAME(RIP)
        movq    $0, TRAP_FRAME(RSP)
        movq    $VECTOR_SYSENTER, TRAP_FRAME(VECTOR)
        jmp     .Lfinish_trap_frame

/* Root: the guest's. Stack: the guest's, so unusable. %rcx, %r11: its RIP and flags. */
function entry_syscall32
        mov     %rsp, TRAP_FRAME(RSP)
        mov     %rcx, TRAP_FRAME(RIP)
        mov     %r11, TRAP_FRAME(RFLAGS)
        movq    $VECTOR_SYSCALL32, TRAP_FRAME(VECTOR)
.Lfinish_trap_frame:
        movq    $FLAT_RING3_CS32, TRAP_FRAME(CS)
        movq    $FLAT_RING3_SS32, TRAP_FRAME(SS)
        jmp     slow_trap
