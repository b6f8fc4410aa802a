/*
 * The entry page: all the writable state that an entry needs before its root switch.
 *
 * Each vCPU has one, and so has each CPU's hypervisor root, all at one address. It is the page of
 * the GDT that the ABI leaves to the hypervisor, so descriptors, TSS, state and stacks cost one TLB
 * entry. A root switch replaces the page, and with it the stack under the running code.
 */
#pragma once

#include "arch/x86/hw/layout.h"

/* The window: 14 pages of the guest's GDT, the entry page, a gap, and 16 pages of LDT. */
#define WINDOW_ENTRY_PAGE 14
#define WINDOW_LDT_PAGE   16
#define WINDOW_PAGES      32

#define ENTRY_PAGE_START (WINDOW_START + WINDOW_ENTRY_PAGE * 4096)
#define WINDOW_LDT_START (WINDOW_START + WINDOW_LDT_PAGE * 4096)

/* Reasons to stay off the fast paths. */
#define SLOW_NO_USER_ROOT 0x01
#define SLOW_GUEST_STATE  0x02
#define SLOW_LOG_DIRTY    0x04

/* What the fast paths may use. */
#define MAY_INVLPG   0x01
#define MAY_INVPCID  0x02
#define MAY_FSGSBASE 0x04

/* Pseudo-vectors for the entries that pass no gate. */
#define VECTOR_SYSCALL   0x100
#define VECTOR_SYSCALL32 0x101
#define VECTOR_SYSENTER  0x102

/* Above the CPU's error code: the exit's IRETQ faulted, and not the instruction at its target. */
#define ERROR_IN_EXIT_BIT 32

/* Flags that a guest may choose, and those that its callbacks start without. */
#define GUEST_FLAGS                                                                                \
    (FLAG_CF | FLAG_PF | FLAG_AF | FLAG_ZF | FLAG_SF | FLAG_TF | FLAG_DF | FLAG_OF | FLAG_RF |     \
     FLAG_NT | FLAG_AC | FLAG_ID)
#define CALLBACK_CLEARS (FLAG_TF | FLAG_NT | FLAG_RF | FLAG_AC)

/* Offsets for assembly, checked in page.c. */
#define ENTRY_KERNEL_CR3       0x0d0
#define ENTRY_USER_CR3         0x0d8
#define ENTRY_KEEP_BIT         0x0e0
#define ENTRY_HYPERVISOR_CR3   0x0e8
#define ENTRY_WALKED_PAGE      0x0f0
#define ENTRY_MODE             0x108
#define ENTRY_SLOW             0x110
#define ENTRY_MAY              0x111
#define ENTRY_SYSCALL_MASKS    0x112
#define ENTRY_FAULT_MASKS      0x113
#define ENTRY_KERNEL_SS        0x114
#define ENTRY_KERNEL_SP        0x118
#define ENTRY_SYSCALL_CALLBACK 0x120
#define ENTRY_FAULT_HANDLER    0x128
#define ENTRY_VCPU_INFO        0x130
#define ENTRY_FAST_SWITCHING   0x138
#define ENTRY_FAST_STAYING     0x140
#define ENTRY_FAST_FLUSHES     0x148
#define ENTRY_STACK_TOP        0x150
#define ENTRY_REGS             0x158
#define ENTRY_VCPU_PAGE        0x160
#define ENTRY_FAULT_ADDRESS    0x168
#define ENTRY_EXIT_CR3         0x170
#define ENTRY_INVPCID          0x178
#define ENTRY_FRAME            0x208
#define ENTRY_SCRATCH          0x2c0
#define ENTRY_EXIT_FRAME       0x2d8

#define FRAME_VECTOR     0x00
#define FRAME_ERROR_CODE 0x08
#define FRAME_RIP        0x10
#define FRAME_CS         0x18
#define FRAME_RFLAGS     0x20
#define FRAME_RSP        0x28
#define FRAME_SS         0x30
#define REGS_FRAME       0x78

#ifndef __ASSEMBLY__

#include "arch/x86/entry/regs.h"
#include "arch/x86/tlb/tlb.h"

struct tss {
    uint32_t reserved0;
    uint64_t rsp[3];
    uint64_t reserved1;
    uint64_t ist[7];
    uint16_t reserved2[5];
    uint16_t io_bitmap_offset;
} PACKED;

/* These can interrupt the switcher before it has a stack, so each has its own. */
enum interrupt_stack {
    IST_DEBUG,
    IST_NMI,
    IST_MACHINE_CHECK,
    IST_DOUBLE_FAULT,
    IST_STACKS
};

struct entry_page {
    uint64_t gdt[12];
    struct tss tss;
    uint64_t unused;

    struct tlb_shared tlb;

    /* What the fast paths know of the guest. */
    uint8_t slow; /* SLOW_* */
    uint8_t may;  /* MAY_* */
    bool syscall_masks_events, fault_masks_events;
    uint16_t kernel_ss;
    gva_t kernel_sp;
    gva_t syscall_callback, fault_handler;
    unsigned long vcpu_info; /* in the kernel root's slot 259 */

    /* Fast entries that changed the guest's mode, that did not, and that flushed a page. */
    uint64_t fast_switching, fast_staying, fast_flushes;

    /* Where the slow path goes. A loaded vCPU's page and its CPU's page agree on these. */
    void *stack_top;
    struct cpu_regs *regs;
    struct entry_page *vcpu_page; /* in the direct map */

    gva_t fault_address; /* CR2, saved before anything can fault again */
    unsigned long exit_cr3;
    uint64_t invpcid_descriptor[2];

    /* An entry from ring 3 leaves its frame here. Below it is room for a fault in the switcher. */
    uint64_t below_frame[16];
    struct trap_frame frame;

    /* Every IRETQ to a guest pops this. Below it is room for that to fault. */
    uint64_t below_scratch[16];
    struct {
        uint64_t rax, r11, rcx;
    } scratch;
    struct {
        uint64_t rip, cs, rflags, rsp, ss;
    } exit_frame;

    uint64_t interrupt_stacks[IST_STACKS][16];
};

/* Fills in the descriptors and the TSS of a zeroed page. */
void entry_page_init(struct entry_page *page);

/* Makes the calling CPU's LDT the window's first `entries` descriptors. It is on its own root. */
void entry_load_ldt(struct entry_page *cpu_page, unsigned int entries);

#endif
