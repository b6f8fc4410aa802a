/* Fills entry pages, and checks the offsets that assembly uses. */
#include "arch/x86/entry/page.h"
#include "arch/x86/hw/hw.h"
#include "lib/abi.h"

#define CHECK_OFFSET(offset, field)                                                                \
    _Static_assert(offsetof(struct entry_page, field) == (offset), #offset)

CHECK_OFFSET(ENTRY_KERNEL_CR3, tlb.cr3[MODE_KERNEL]);
CHECK_OFFSET(ENTRY_USER_CR3, tlb.cr3[MODE_USER]);
CHECK_OFFSET(ENTRY_KEEP_BIT, tlb.keep_bit);
CHECK_OFFSET(ENTRY_HYPERVISOR_CR3, tlb.hypervisor_cr3);
CHECK_OFFSET(ENTRY_WALKED_PAGE, tlb.walked.page);
CHECK_OFFSET(ENTRY_MODE, tlb.mode);
CHECK_OFFSET(ENTRY_SLOW, slow);
CHECK_OFFSET(ENTRY_MAY, may);
CHECK_OFFSET(ENTRY_SYSCALL_MASKS, syscall_masks_events);
CHECK_OFFSET(ENTRY_FAULT_MASKS, fault_masks_events);
CHECK_OFFSET(ENTRY_KERNEL_SS, kernel_ss);
CHECK_OFFSET(ENTRY_KERNEL_SP, kernel_sp);
CHECK_OFFSET(ENTRY_SYSCALL_CALLBACK, syscall_callback);
CHECK_OFFSET(ENTRY_FAULT_HANDLER, fault_handler);
CHECK_OFFSET(ENTRY_VCPU_INFO, vcpu_info);
CHECK_OFFSET(ENTRY_FAST_SWITCHING, fast_switching);
CHECK_OFFSET(ENTRY_FAST_STAYING, fast_staying);
CHECK_OFFSET(ENTRY_FAST_FLUSHES, fast_flushes);
CHECK_OFFSET(ENTRY_STACK_TOP, stack_top);
CHECK_OFFSET(ENTRY_REGS, regs);
CHECK_OFFSET(ENTRY_VCPU_PAGE, vcpu_page);
CHECK_OFFSET(ENTRY_FAULT_ADDRESS, fault_address);
CHECK_OFFSET(ENTRY_EXIT_CR3, exit_cr3);
CHECK_OFFSET(ENTRY_INVPCID, invpcid_descriptor);
CHECK_OFFSET(ENTRY_FRAME, frame);
CHECK_OFFSET(ENTRY_FRAME + FRAME_RIP, frame.rip);
CHECK_OFFSET(ENTRY_FRAME + FRAME_SS, frame.ss);
CHECK_OFFSET(ENTRY_SCRATCH, scratch);
CHECK_OFFSET(ENTRY_EXIT_FRAME, exit_frame);
_Static_assert(offsetof(struct cpu_regs, frame) == REGS_FRAME, "REGS_FRAME");
_Static_assert(sizeof(struct entry_page) <= PAGE_SIZE, "the entry page is one page");

/* The CPU aligns the stack before it pushes a frame. */
_Static_assert((ENTRY_FRAME + sizeof(struct trap_frame)) % 16 == 0, "the frame would move");

/* The accessed bits are set already, so that the CPU never writes a descriptor. */
#define DESCRIPTOR_RING0_CODE64 0x00af9b000000ffff
#define DESCRIPTOR_RING0_DATA   0x00cf93000000ffff
#define DESCRIPTOR_RING3_CODE32 0x00cffb000000ffff
#define DESCRIPTOR_RING3_DATA   0x00cff3000000ffff
#define DESCRIPTOR_RING3_CODE64 0x00affb000000ffff

#define SYSTEM_TYPE_LDT 0x82
#define SYSTEM_TYPE_TSS 0x89

static uint64_t *descriptor_of(struct entry_page *page, uint16_t selector)
{
    return &page->gdt[selector / 8 - FIRST_RESERVED_GDT_ENTRY];
}

static void set_system_descriptor(uint64_t *descriptor, uint64_t type, uint64_t base,
                                  uint16_t limit)
{
    descriptor[0] = limit | (base & 0xffffff) << 16 | type << 40 | (base >> 24 & 0xff) << 56;
    descriptor[1] = base >> 32;
}

void entry_page_init(struct entry_page *page)
{
    unsigned long stacks = ENTRY_PAGE_START + offsetof(struct entry_page, interrupt_stacks);

    *descriptor_of(page, SELECTOR_CODE) = DESCRIPTOR_RING0_CODE64;
    *descriptor_of(page, SELECTOR_DATA) = DESCRIPTOR_RING0_DATA;
    *descriptor_of(page, FLAT_RING3_CS32) = DESCRIPTOR_RING3_CODE32;
    *descriptor_of(page, FLAT_RING3_SS64) = DESCRIPTOR_RING3_DATA;
    *descriptor_of(page, FLAT_RING3_CS64) = DESCRIPTOR_RING3_CODE64;
    set_system_descriptor(descriptor_of(page, SELECTOR_TSS), SYSTEM_TYPE_TSS,
                          ENTRY_PAGE_START + offsetof(struct entry_page, tss),
                          sizeof(struct tss) - 1);

    page->tss.rsp[0] = ENTRY_PAGE_START + ENTRY_FRAME + sizeof(struct trap_frame);
    for (unsigned int stack = 0; stack < IST_STACKS; stack++)
        page->tss.ist[stack] = stacks + (stack + 1) * sizeof(page->interrupt_stacks[0]);

    /* Past the limit, so there is no bitmap and all port I/O traps. */
    page->tss.io_bitmap_offset = sizeof(struct tss);
}

void entry_load_ldt(struct entry_page *cpu_page, unsigned int entries)
{
    if (entries)
        set_system_descriptor(descriptor_of(cpu_page, SELECTOR_LDT), SYSTEM_TYPE_LDT,
                              WINDOW_LDT_START, entries * 8 - 1);
    hw_load_ldt(entries ? SELECTOR_LDT : 0);
}
