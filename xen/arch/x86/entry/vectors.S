/*
 * The switcher's gates: sorts every trap, interrupt and rare system call by where it came from.
 * Each entry from a guest ends at slow_trap, with a complete frame in the entry page.
 */
#include "arch/x86/entry/macros.inc"

#define HAS_ERROR_CODE(vector) \
        ((vector) == VECTOR_DF || ((vector) >= VECTOR_TS && (vector) <= VECTOR_PF) || \
         (vector) == VECTOR_AC || (vector) == 21 || (vector) == 29 || (vector) == 30)

/*
 * NMI, #MC and #DF handlers run at the far end of the CPU's stack area, above its guard page. The
 * last two may panic, and share the room for it: after a #DF nothing resumes.
 */
#define BELOW_STACK_TOP(bytes_above_guard) (CPU_AREA_SIZE - STACK_TOP_SIZE - 4096 - (bytes_above_guard))
#define NMI_STACK           BELOW_STACK_TOP(0x400)
#define MACHINE_CHECK_STACK BELOW_STACK_TOP(0x2000)
#define DOUBLE_FAULT_STACK  MACHINE_CHECK_STACK

        .section .text.switcher, "ax"

/* Vectors from 128 up are pushed sign-extended, to keep the stubs short. */
function entry_vector_stubs
        vector = 0
        .rept   256
        .if     vector < 128
        push    $vector
        .else
        push    $vector - 256
        .endif
        .if     vector == VECTOR_PF
        jmp     page_fault
        .elseif vector == VECTOR_DB
        jmp     debug_trap
        .elseif vector == VECTOR_NMI || vector == VECTOR_MC
        jmp     async_event
        .elseif vector == VECTOR_DF
        jmp     double_fault
        .elseif HAS_ERROR_CODE(vector)
        jmp     trap
        .else
        jmp     trap_without_error_code
        .endif
        vector = vector + 1
        .org    entry_vector_stubs + vector * VECTOR_STUB_SIZE, 0xcc
        .endr

function page_fault
        testb   $3, FRAME_CS(%rsp)
        jnz     fast_page_fault
        jmp     trap_in_ring0

function trap_without_error_code
        push    (%rsp)
function trap
        testb   $3, FRAME_CS(%rsp)
        jz      trap_in_ring0

/* Root: the guest's. The entry page holds a frame, and all other registers are the guest's. */
function slow_trap
        forbid_guest_access
        switch_root_and_lose_stack ENTRY_HYPERVISOR_CR3
        jmp     save_trap

/* Root: the guest's. The frame holds RIP, RFLAGS and RSP. %rcx and %r11 are free. */
function slow_syscall
        switch_root_and_lose_stack ENTRY_HYPERVISOR_CR3
        jmp     save_syscall

.macro compare_rip_with label
        lea     \label(%rip), %rax
        cmp     %rax, 8 + FRAME_RIP(%rsp)
.endm

/* Stack: whatever ring 0 was using. The order of the labels in fast.S tells the paths apart. */
function trap_in_ring0
        push    %rax
        compare_rip_with entry_syscall
        jb      .Lin_hypervisor
        compare_rip_with entry_iretq
        jb      .Lin_fast_syscall
        je      .Lin_iretq
        compare_rip_with abandon_page_fault
        jae     .Lin_hypervisor
        pop     %rax
        jmp     abandon_page_fault
.Lin_fast_syscall:
        pop     %rax
        jmp     abandon_user_syscall
.Lin_hypervisor:
        pop     %rax
        jmp     save_hypervisor_trap

/* The guest's mode, root and registers were committed, so it faults as if it had arrived. */
.Lin_iretq:
        mov     %cr2, %rax
        mov     %rax, PAGE(ENTRY_FAULT_ADDRESS)
        .irp    field, FRAME_VECTOR, FRAME_ERROR_CODE
        mov     8 + \field(%rsp), %rax
        mov     %rax, FRAME(\field)
        .endr
        btsq    $ERROR_IN_EXIT_BIT, FRAME(FRAME_ERROR_CODE)
        .irp    field, FRAME_RIP, FRAME_CS, FRAME_RFLAGS, FRAME_RSP, FRAME_SS
        mov     EXIT(\field), %rax
        mov     %rax, FRAME(\field)
        .endr
        pop     %rax
        jmp     slow_trap

/* Stack: its own. `mov ss` or SYSENTER can carry a guest's debug trap into ring 0. */
function debug_trap
        push    (%rsp)
        testb   $3, FRAME_CS(%rsp)
        jz      .Ldebug_trap_in_ring0
        .irp    field, FRAME_VECTOR, FRAME_ERROR_CODE, FRAME_RIP, FRAME_CS, FRAME_RFLAGS, FRAME_RSP, FRAME_SS
        popq    FRAME(\field)
        .endr
        jmp     slow_trap

/* Single steps end, but only once the SYSENTER stub has saved the guest's TF. */
.Ldebug_trap_in_ring0:
        push    %rax
        compare_rip_with entry_sysenter
        je      1f
        andl    $~FLAG_TF, 8 + FRAME_RFLAGS(%rsp)
1:      pop     %rax
        add     $FRAME_RIP, %rsp
        iretq

/* Stack: just above the frame's flags. SYSENTER saves nothing, and leaves NT, DF, AC and TF. */
function entry_sysenter
        pushfq
        push    $FLAG_FIXED
        popfq
        movq    $0, FRAME(FRAME_RIP)
        movq    $0, FRAME(FRAME_RSP)
        movq    $VECTOR_SYSENTER, FRAME(FRAME_VECTOR)
        jmp     .Lfinish_32bit_frame

/* Stack: the guest's. %rcx, %r11: its RIP and flags. */
function entry_syscall32
        mov     %rsp, FRAME(FRAME_RSP)
        mov     %rcx, FRAME(FRAME_RIP)
        mov     %r11, FRAME(FRAME_RFLAGS)
        movq    $VECTOR_SYSCALL32, FRAME(FRAME_VECTOR)
.Lfinish_32bit_frame:
        movq    $FLAT_RING3_CS32, FRAME(FRAME_CS)
        movq    $FLAT_RING3_SS32, FRAME(FRAME_SS)
        jmp     slow_trap

/*
 * Stack: its own, in the mapped entry page. Any root may be loaded, and only that page says which.
 * The root comes back by a flushing load, which is always allowed.
 */
function async_event
        forbid_guest_access
        push    %rax
        push    %rcx
        push    %rdi
        mov     24(%rsp), %rdi
        mov     PAGE(ENTRY_HYPERVISOR_CR3), %rax
        test    %rax, %rax
        jz      1f
        mov     %cr3, %rcx
        mov     %rax, %cr3
        mov     %rcx, %rax

        /* %rax: the root to return to, or 0. */
1:      mov     %rsp, %rcx
        mov     PAGE(ENTRY_STACK_TOP), %rsp
        sub     $NMI_STACK, %rsp
        cmp     $VECTOR_NMI, %edi
        je      2f
        sub     $MACHINE_CHECK_STACK - NMI_STACK, %rsp
2:      jmp     call_async_handler

function return_from_async_event
        mov     %rcx, %rsp
        test    %rax, %rax
        jz      1f
        mov     %rax, %cr3
1:      pop     %rdi
        pop     %rcx
        pop     %rax
        add     $8, %rsp
        testb   $3, FRAME_CS - FRAME_RIP(%rsp)
        jnz     .Lback_to_guest
        clear_cpu_buffers
        iretq

/* Another vCPU may have spoilt this one's descriptors, and only entry_iretq may fault. */
.Lback_to_guest:
        .irp    field, FRAME_RIP, FRAME_CS, FRAME_RFLAGS, FRAME_RSP, FRAME_SS
        popq    EXIT(\field)
        .endr
        lea     EXIT(FRAME_RIP), %rsp
        jmp     entry_clear_and_iretq

function double_fault
        mov     FRAME_RIP(%rsp), %rdi
        mov     FRAME_RSP(%rsp), %rsi
        switch_root_and_lose_stack ENTRY_HYPERVISOR_CR3
        mov     PAGE(ENTRY_STACK_TOP), %rsp
        sub     $DOUBLE_FAULT_STACK, %rsp
        cld
        call    handle_double_fault

/* The ends of the slow exit. Root: one that maps the hypervisor. Only %rsp is not the guest's. */
function exit_by_iretq
        switch_root_and_lose_stack ENTRY_EXIT_CR3
        lea     EXIT(FRAME_RIP), %rsp
        jmp     entry_clear_and_iretq

function exit_by_sysret
        switch_root_and_lose_stack ENTRY_EXIT_CR3
        mov     EXIT(FRAME_RSP), %rsp
        clear_cpu_buffers
        sysretq
