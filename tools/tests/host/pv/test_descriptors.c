/* A vCPU's GDT and LDT, and the selectors and bases that are loaded on its behalf. */
#include "pv/kernel.h"

#define BASE_5000 (0x5000UL << 16) /* in a descriptor */

static void *translate(struct vcpu *v, unsigned long address)
{
    guest_take_cpu(v);
    return cpu_translate(address);
}

TEST(a_gdt_is_held_and_raised_to_ring_3_for_as_long_as_it_is_mapped)
{
    struct vcpu *v = boot_kernel();
    mfn_t gdt = descriptor_frame(v, RING0_DATA);
    pte_t writable = pte_make(gdt, PTE_PRESENT | PTE_WRITABLE);

    CHECK_EQ(set_gdt(v, gdt, gdt, 2), 0);
    CHECK_EQ(*(uint64_t *)translate(v, WINDOW_START + 8), RING3_DATA);
    CHECK_EQ(HYPERCALL(v, update_va_mapping, LDT, writable), -XEN_EBUSY);
    CHECK_EQ(HYPERCALL(v, update_descriptor, mfn_to_paddr(gdt) + 8, CALL_GATE), -XEN_EINVAL);

    CHECK_EQ(set_gdt(v, gdt, gdt, 0), 0);
    CHECK(translate(v, WINDOW_START) != mfn_to_virt(gdt));
    CHECK_EQ(HYPERCALL(v, update_va_mapping, LDT, writable), 0);
}

TEST(a_refused_gdt_leaves_the_old_one_and_holds_nothing)
{
    struct vcpu *v = boot_kernel();
    mfn_t old = descriptor_frame(v, 0), good = descriptor_frame(v, 0);

    CHECK_EQ(set_gdt(v, old, old, 2), 0);
    CHECK_EQ(set_gdt(v, good, descriptor_frame(v, CALL_GATE), 513), -XEN_EINVAL);
    CHECK_EQ(set_gdt(v, good, descriptor_frame(toolstack(), 0), 513), -XEN_EINVAL);
    CHECK_EQ(set_gdt(v, good, virt_to_mfn(guest_memory(v, BUFFER)), 513), -XEN_EINVAL);
    CHECK_EQ(set_gdt(v, good, good, FIRST_RESERVED_GDT_ENTRY + 1), -XEN_EINVAL);
    CHECK_EQ(HYPERCALL(v, set_gdt, BAD_ADDRESS, 2), -XEN_EFAULT);
    CHECK_EQ(frame_of(good)->type_count, 0);
    CHECK_EQ(translate(v, WINDOW_START), mfn_to_virt(old));
}

TEST(an_ldt_must_fit_its_window_and_the_guests_addresses)
{
    struct vcpu *v = boot_kernel();

    CHECK_EQ(set_ldt(v, LDT, 8193), -XEN_EINVAL);
    CHECK_EQ(set_ldt(v, LDT + 8, 1), -XEN_EINVAL);
    CHECK_EQ(set_ldt(v, NONCANONICAL - PAGE_SIZE, 513), -XEN_EINVAL);
    CHECK_EQ(set_ldt(v, HYPERVISOR_END - PAGE_SIZE, 513), -XEN_EINVAL);
    CHECK_EQ(set_ldt(v, -PAGE_SIZE, 513), -XEN_EINVAL);
    CHECK_EQ(saved_context(v).ldt_ents, 0);
    CHECK_EQ(set_ldt(v, -PAGE_SIZE, 512), 0);
    CHECK_EQ(set_ldt(v, LDT, 8192), 0);
}

static void miss_in_ldt(struct vcpu *v, unsigned long offset, unsigned int error_code)
{
    live_registers(v)->rip = GUEST_START;
    guest_page_fault(v, as_gva(WINDOW_LDT_START + offset), error_code);
}

TEST(an_ldt_page_is_held_from_the_cpus_first_miss_until_the_next_ldt)
{
    struct vcpu *v = boot_kernel();
    mfn_t ldt = descriptor_frame(v, RING0_DATA);

    map_read_only(v, LDT, ldt);
    CHECK_EQ(set_ldt(v, LDT, 2), 0);
    miss_in_ldt(v, 8, FAULT_USER);
    CHECK_FAULT(v, VECTOR_PF, 0, GUEST_START);
    miss_in_ldt(v, 8, FAULT_PRESENT);
    CHECK_FAULT(v, VECTOR_PF, FAULT_PRESENT, GUEST_START);
    CHECK_EQ(frame_of(ldt)->type_count, 0);

    miss_in_ldt(v, 8, 0);
    miss_in_ldt(v, 8, 0);
    CHECK_EQ(v->pv->regs.rip, GUEST_START);
    CHECK_EQ(frame_of(ldt)->type_count, 1);
    CHECK_EQ(*(uint64_t *)translate(v, WINDOW_LDT_START + 8), RING3_DATA);

    CHECK_EQ(set_ldt(v, 0, 0), 0);
    CHECK_EQ(frame_of(ldt)->type_count, 0);
    CHECK(!translate(v, WINDOW_LDT_START) && !selected_cpu->has_ldt);
}

TEST(a_bad_ldt_page_faults_in_the_guests_own_terms)
{
    struct vcpu *v = boot_kernel();

    CHECK_EQ(set_ldt(v, LDT, 512), 0);
    miss_in_ldt(v, 8, 0);
    CHECK_FAULT(v, VECTOR_PF, 0, GUEST_START);
    CHECK_EQ(v->info->arch.cr2, LDT + 8);

    map_read_only(v, LDT, descriptor_frame(v, CALL_GATE));
    miss_in_ldt(v, 9, 0);
    CHECK_FAULT(v, VECTOR_GP, 8 | SELECTOR_IN_LDT, GUEST_START);

    map_read_only(v, LDT + PAGE_SIZE, descriptor_frame(v, 0));
    miss_in_ldt(v, PAGE_SIZE, 0);
    CHECK_FAULT(v, VECTOR_GP, PAGE_SIZE | SELECTOR_IN_LDT, GUEST_START);
    miss_in_ldt(v, GUEST_LDT_PAGES * PAGE_SIZE, 0);
    CHECK_FAULT(v, VECTOR_PF, 0, GUEST_START);
}

TEST(a_bad_segment_base_is_refused)
{
    struct vcpu *v = boot_kernel();

    CHECK_EQ(HYPERCALL(v, set_segment_base, SEGBASE_FS, 0x1000), 0);
    CHECK_EQ(HYPERCALL(v, set_segment_base, SEGBASE_FS, NONCANONICAL), -XEN_EINVAL);
    CHECK_EQ(HYPERCALL(v, set_segment_base, 4, 0), -XEN_EINVAL);
    CHECK_EQ(saved_context(v).fs_base, 0x1000);
}

static void check_user_gs(struct vcpu *v, uint16_t asked, uint16_t loaded, unsigned long base)
{
    CHECK_EQ(HYPERCALL(v, set_segment_base, SEGBASE_GS_KERNEL, 0x1000), 0);
    CHECK_EQ(HYPERCALL(v, set_segment_base, SEGBASE_GS_USER, 0x2000), 0);
    CHECK_EQ(HYPERCALL(v, set_segment_base, SEGBASE_GS_USER_SEL, asked), 0);

    struct vcpu_guest_context context = saved_context(v);

    CHECK_EQ(context.user_regs.gs, loaded);
    CHECK_EQ(context.gs_base_user, base);
    CHECK_EQ(context.gs_base_kernel, 0x1000);
}

TEST(a_user_gs_selector_is_the_guests_own_or_becomes_null)
{
    struct vcpu *v = boot_kernel();
    mfn_t table = descriptor_frame(v, RING3_DATA | BASE_5000);

    CHECK_EQ(set_gdt(v, table, table, 2), 0);
    map_read_only(v, LDT, table);
    CHECK_EQ(set_ldt(v, LDT, 2), 0);
    check_user_gs(v, 8, 8 | 3, 0x5000);
    check_user_gs(v, SELECTOR_DATA, 0, 0);
    check_user_gs(v, 8 | SELECTOR_IN_LDT, 8 | SELECTOR_IN_LDT | 3, 0x5000);
    check_user_gs(v, 16 | SELECTOR_IN_LDT, 0, 0);
    check_user_gs(v, 16, 0, 0);
    check_user_gs(v, PAGE_SIZE + 8, 0, 0);
    check_user_gs(v, FLAT_RING3_SS64, FLAT_RING3_SS64, 0);
}
