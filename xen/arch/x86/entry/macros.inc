/* What the assembly files of entry share. */
#include "arch/x86/entry/page.h"
#include "arch/x86/entry/patch.h"
#include "arch/x86/hw/x86.h"
#include "lib/abi.h"

#define MODE_KERNEL 0
#define MODE_USER   1

/* A field of whichever entry page the loaded root maps. */
#define PAGE(field)  (entry_page_address + (field))(%rip)
#define FRAME(field) PAGE(ENTRY_FRAME + (field))

/* The exit frame starts at RIP. */
#define EXIT(field) PAGE(ENTRY_EXIT_FRAME + (field) - FRAME_RIP)

#define SCRATCH_RAX PAGE(ENTRY_SCRATCH)
#define SCRATCH_R11 PAGE(ENTRY_SCRATCH + 8)
#define SCRATCH_RCX PAGE(ENTRY_SCRATCH + 16)

.macro function name
        .globl  \name
        .type   \name, @function
\name:
.endm

/* An instruction that stays only if the CPU has the need. */
.macro only_if need, instruction:vararg
.Lsite\@:
        \instruction
        .pushsection switcher_patches, "a"
        .balign 4
        .long   .Lsite\@ - ., \need
        .popsection
.endm

.macro allow_guest_access
        only_if NEEDS_SMAP, stac
.endm

.macro forbid_guest_access
        only_if NEEDS_SMAP, clac
.endm

/* Changes ZF. No memory but the exit frame may be read after it. */
.macro clear_cpu_buffers
        only_if NEEDS_BUFFER_CLEARS, verw switcher_data_selector(%rip)
.endm

/* The load settles any flush that the root was owed, so the next one may keep its entries. */
.macro load_guest_root field, scratch
        mov     PAGE(\field), \scratch
        mov     \scratch, %cr3
        or      PAGE(ENTRY_KEEP_BIT), \scratch
        mov     \scratch, PAGE(\field)
.endm

/* Loads CR3 from a field that holds 0 if the root may stay. %rsp is the only free register. */
.macro switch_root_and_lose_stack field
        mov     PAGE(\field), %rsp
        test    %rsp, %rsp
        jz      .Lstay\@
        mov     %rsp, %cr3
.Lstay\@:
.endm

/* In the order of struct cpu_regs. */
.macro push_registers
        .irp    name, r15, r14, r13, r12, rbp, rbx, r11, rcx, rax, r9, r8, r10, rdx, rsi, rdi
        push    %\name
        .endr
.endm

.macro pop_registers
        .irp    name, rdi, rsi, rdx, r10, r8, r9, rax, rcx, r11, rbx, rbp, r12, r13, r14, r15
        pop     %\name
        .endr
.endm

        .section .note.GNU-stack, "", @progbits
