/* What a PTE may hold, and the walker. The model checks counts and TLBs after every call. */
#include "common/port/guest_copy.h"
#include "common/port/guest_frames.h"
#include "mm/world.h"

/* P1 */
TEST(a_frame_has_one_type_at_a_time)
{
    struct vcpu *v = start_vcpu(1);
    mfn_t mfn = new_frame(v);

    CHECK_EQ(map_spare(v, pte_make(mfn, READ_WRITE)), 0);
    CHECK_EQ(pin(v, mfn, 1), -XEN_EINVAL);
    CHECK(!hold_frame(guest_of(v), mfn, TYPE_DESCRIPTORS));

    CHECK_EQ(map_spare(v, pte_make(mfn, READ_ONLY)), 0);
    CHECK_EQ(pin(v, mfn, 1), 0);
    CHECK_EQ(pin(v, mfn, 1), -XEN_EINVAL);
    CHECK_EQ(map_spare(v, pte_make(mfn, READ_WRITE)), -XEN_EBUSY);
    CHECK_EQ(write_pte(v, guest_of(v)->tables[3], 1, pte_make(mfn, READ_WRITE)), -XEN_EINVAL);
    CHECK_EQ(mmuext(v, MMUEXT_CLEAR_PAGE, mfn), -XEN_EINVAL);
    CHECK(!hold_frame(guest_of(v), mfn, TYPE_WRITABLE));

    CHECK_EQ(mmuext(v, MMUEXT_UNPIN_TABLE, mfn), 0);
    CHECK_EQ(mmuext(v, MMUEXT_UNPIN_TABLE, mfn), -XEN_EINVAL);
    CHECK_EQ(map_spare(v, pte_make(mfn, READ_WRITE)), 0);
}

/* P2 */
TEST(a_guest_maps_only_its_own_frames)
{
    struct vcpu *v = start_vcpu(1), *other = start_vcpu(2);
    mfn_t foreign = new_frame(other);

    CHECK_EQ(map_spare(v, pte_make(foreign, READ_ONLY)), -XEN_EBUSY);
    CHECK_EQ(map_spare(v, pte_make(M2P_MFN, READ_ONLY)), -XEN_EBUSY);
    CHECK_EQ(map_spare(v, pte_make(DEVICE_MFN, READ_ONLY)), -XEN_EPERM);
    CHECK_EQ(map_spare(v, pte_make(as_mfn(WORLD_FRAMES), READ_ONLY)), -XEN_EPERM);
    CHECK_EQ(map_spare(v, PTE_ADDRESS | READ_ONLY), -XEN_EINVAL);
    CHECK_EQ(write_pte_from(v, first_l1(v), 20, pte_make(foreign, READ_ONLY), 2), -XEN_EPERM);
    CHECK_EQ(write_pte(v, guest_of(v)->tables[2], 1, pte_make(first_l1(other), READ_ONLY)),
             -XEN_EINVAL);
    CHECK_EQ(write_pte(v, foreign, 0, 0), -XEN_EINVAL);
    CHECK_EQ(spare_pte(v), 0);
}

TEST(dom0_maps_devices_the_m2p_and_other_domains)
{
    struct vcpu *v = start_vcpu(0), *other = start_vcpu(1);
    mfn_t l1 = first_l1(v), foreign = new_frame(other);

    CHECK_EQ(map_spare(v, pte_make(as_mfn(0), READ_WRITE)), 0);
    CHECK_EQ(map_spare(v, pte_make(WITHHELD_MFN, READ_ONLY)), -XEN_EPERM);
    CHECK_EQ(map_spare(v, pte_make(READ_ONLY_MFN, READ_WRITE | PTE_NO_CACHE)), 0);
    CHECK(!(spare_pte(v) & PTE_WRITABLE));
    CHECK_EQ(write_pte_from(v, l1, 20, pte_make(DEVICE_MFN, READ_WRITE), DOMID_IO), 0);
    CHECK_EQ(write_pte_from(v, l1, 20, pte_make(new_frame(v), READ_ONLY), DOMID_IO), -XEN_EBUSY);

    CHECK_EQ(write_pte_from(v, l1, 21, pte_make(M2P_MFN, READ_WRITE), DOMID_XEN), -XEN_EPERM);
    CHECK_EQ(write_pte_from(v, l1, 21, pte_make(as_mfn(FIRST_M2P_FRAME - 1), READ_ONLY), DOMID_XEN),
             -XEN_EPERM);
    CHECK_EQ(write_pte_from(v, l1, 21, pte_make(M2P_MFN, READ_ONLY), DOMID_XEN), 0);

    CHECK_EQ(write_pte_from(v, l1, 22, pte_make(foreign, READ_WRITE), 5), -XEN_ESRCH);
    CHECK_EQ(write_pte_from(v, l1, 22, pte_make(first_l1(other), READ_WRITE), 1), -XEN_EBUSY);
    CHECK_EQ(write_pte_from(v, l1, 22, pte_make(foreign, READ_WRITE), 1), 0);

    /* A12 */
    CHECK_EQ(pin(other, foreign, 1), -XEN_EINVAL);
    CHECK_EQ(write_pte(v, l1, 22, 0), 0);
    CHECK_EQ(pin(other, foreign, 1), 0);
}

/* P3 */
TEST(large_pages_and_hypervisor_slots_are_refused)
{
    struct vcpu *v = start_vcpu(1);
    const mfn_t *tables = guest_of(v)->tables;

    for (unsigned int level = 2; level <= TOP_LEVEL; level++) {
        pte_t large = pte_make(tables[level - 1], READ_WRITE | PTE_LARGE);
        mfn_t fresh = new_frame(v);

        CHECK_EQ(write_pte(v, tables[level], table_index(BASE_ADDRESS, level), large), -XEN_EINVAL);
        table_of(fresh)[1] = large;
        CHECK_EQ(pin(v, fresh, level), -XEN_EINVAL);
    }
    for (unsigned int index = L4_SLOT_M2P; index < L4_SLOT_GUEST_AGAIN; index++)
        CHECK_EQ(write_pte(v, tables[4], index, pte_make(tables[3], READ_WRITE)), -XEN_EINVAL);
}

/* P4, A11 */
TEST(hypervisor_slots_are_zeroed_and_recursive_tables_refused)
{
    struct vcpu *v = start_vcpu(1);
    mfn_t l4 = new_frame(v);

    table_of(l4)[L4_SLOT_PRIVATE] = pte_make(M2P_MFN, READ_WRITE);
    table_of(l4)[1] = pte_make(l4, READ_ONLY);
    CHECK_EQ(pin(v, l4, 4), -XEN_EINVAL);
    CHECK_EQ(write_pte(v, l4, 1, 0), 0);
    CHECK_EQ(pin(v, l4, 4), 0);
    CHECK_EQ(table_of(l4)[L4_SLOT_PRIVATE], 0);
    CHECK_EQ(write_pte(v, l4, 1, pte_make(l4, READ_ONLY)), -XEN_EINVAL);
}

/* P5 */
TEST(counts_do_not_overflow)
{
    struct vcpu *v = start_vcpu(1);
    mfn_t data = new_frame(v);

    *frame_of(data) = (struct frame){ .owner = FRAME_OWNER(1),
                                      .type = TYPE_WRITABLE,
                                      .references = COUNT_LIMIT,
                                      .type_count = COUNT_LIMIT };
    frame_of(guest_of(v)->tables[4])->type_count = COUNT_LIMIT;
    CHECK_EQ(arch_frame_get(v->domain, data, true), -XEN_EINVAL);
    CHECK_EQ(arch_frame_get(v->domain, data, false), -XEN_EINVAL);
    CHECK_EQ(mm_set_root(v, MODE_USER, guest_of(v)->tables[4]), -XEN_EINVAL);
}

/* P7 */
TEST(unaligned_entries_are_refused)
{
    struct vcpu *v = start_vcpu(1);
    paddr_t unaligned = mfn_to_paddr(first_l1(v)) + SPARE_INDEX * sizeof(pte_t) + 4;

    *(struct mmu_update *)arguments_of(v) = (struct mmu_update){ unaligned, 0 };
    CHECK_EQ(hypercall(v, do_mmu_update, argument_address(v), 1, 0, DOMID_SELF), -XEN_EINVAL);
    CHECK_EQ(hypercall(v, do_update_descriptor, mfn_to_paddr(new_frame(v)) + 4, 0, 0, 0),
             -XEN_EINVAL);
    CHECK(!grant_map(v, guest_of(v), new_frame(v), true, unaligned));
}

/* P8 */
TEST(a_guest_cannot_choose_cache_attributes)
{
    static const pte_t attributes[] = { PTE_WRITE_THROUGH, PTE_NO_CACHE, PTE_PAT };
    struct vcpu *v = start_vcpu(1);
    mfn_t data = new_frame(v), l1 = new_frame(v);

    CHECK_EQ(map_spare(v, pte_make(data, READ_WRITE)), 0);
    for (unsigned int i = 0; i < ARRAY_SIZE(attributes); i++) {
        CHECK_EQ(map_spare(v, pte_make(data, READ_WRITE | attributes[i])), -XEN_EINVAL);
        CHECK_EQ(write_pte(v, l1, 0, pte_make(data, READ_WRITE | attributes[i])), 0);
        CHECK_EQ(pin(v, l1, 1), -XEN_EINVAL);
    }
}

/* P9 */
TEST(guest_pointers_are_checked_over_their_whole_range)
{
    static const unsigned long bad[] = { SPARE_ADDRESS - 8,  SPARE_ADDRESS + PAGE_SIZE - 8,
                                         HYPERVISOR_START,   DIRECT_MAP_START,
                                         ENTRY_PAGE_START,   BASE_ADDRESS & ~BIT(63),
                                         0xfffffffffffffff8, SPARE_ADDRESS + 2 * PAGE_SIZE };
    struct vcpu *v = start_vcpu(0);
    char buffer[16];

    CHECK_EQ(map_spare(v, pte_make(new_frame(v), READ_ONLY)), 0);
    CHECK_EQ(write_pte(v, first_l1(v), SPARE_INDEX + 2, pte_make(DEVICE_MFN, READ_WRITE)), 0);
    for (unsigned int i = 0; i < ARRAY_SIZE(bad); i++)
        CHECK_EQ(hypercall(v, do_mmu_update, bad[i], 1, 0, DOMID_SELF), -XEN_EFAULT);

    world_enter(v);
    CHECK_EQ(copy_from_guest(buffer, as_gva(SPARE_ADDRESS), sizeof(buffer)), 0);
    CHECK_EQ(copy_to_guest(as_gva(SPARE_ADDRESS), buffer, sizeof(buffer)), -XEN_EFAULT);
}

TEST(the_walker_sets_accessed_and_dirty_and_honours_no_execute)
{
    struct vcpu *v = start_vcpu(1);
    struct guest_fault fault;
    char byte = 1;

    CHECK_EQ(map_spare(v, pte_make(new_frame(v), PTE_PRESENT | PTE_WRITABLE | PTE_NO_EXECUTE)), 0);
    world_enter(v);
    CHECK(guest_read(v, MODE_KERNEL, &byte, as_gva(SPARE_ADDRESS), 1, &fault));
    CHECK_EQ(spare_pte(v) & (PTE_ACCESSED | PTE_DIRTY), PTE_ACCESSED);
    CHECK(guest_write(v, MODE_KERNEL, as_gva(SPARE_ADDRESS), &byte, 1, &fault));
    CHECK(spare_pte(v) & PTE_DIRTY);

    CHECK(!guest_fetch(v, MODE_KERNEL, &byte, as_gva(SPARE_ADDRESS + 5), 1, &fault));
    CHECK_EQ(gva_value(fault.address), SPARE_ADDRESS + 5);
    CHECK_EQ(fault.error_code, FAULT_PRESENT | FAULT_FETCH);
    CHECK(!guest_write(v, MODE_USER, as_gva(SPARE_ADDRESS), &byte, 1, &fault));
    CHECK_EQ(fault.error_code, FAULT_WRITE);
}

/* B3 */
TEST(a_restarted_batch_counts_each_item_once)
{
    struct vcpu *v = start_vcpu(1);
    struct mmu_update *updates = arguments_of(v);
    unsigned int *done = (unsigned int *)&updates[10];
    unsigned long done_address = argument_address(v) + 10 * sizeof(*updates);
    mfn_t data = new_frame(v);

    for (unsigned int i = 0; i < 10; i++)
        updates[i] = (struct mmu_update){ mfn_to_paddr(first_l1(v)) + (20 + i) * sizeof(pte_t),
                                          pte_make(i == 7 ? DEVICE_MFN : data, READ_WRITE) };
    *done = 99;
    machine.work_budget = 1;
    CHECK_EQ(hypercall(v, do_mmu_update, argument_address(v), 10, done_address, DOMID_SELF),
             -XEN_EPERM);
    CHECK_EQ(*done, 7);
    CHECK_EQ(world.restarts, 7);
    CHECK_EQ(frame_of(data)->type_count, 7);
    CHECK_EQ(v->domain->mm->changes.count, 0);
}

/* A10 */
TEST(only_user_pages_are_global_even_when_read_back)
{
    struct vcpu *v = start_vcpu(1);
    pte_t entry = pte_make(new_frame(v), READ_WRITE);

    CHECK_EQ(map_spare(v, entry | PTE_GLOBAL), 0);
    CHECK_EQ(spare_pte(v), entry | PTE_USER | PTE_GUEST_KERNEL);
    CHECK_EQ(map_spare(v, spare_pte(v)), 0);
    CHECK_EQ(spare_pte(v), entry | PTE_USER | PTE_GUEST_KERNEL);
    CHECK_EQ(map_spare(v, entry | PTE_USER), 0);
    CHECK_EQ(spare_pte(v), entry | PTE_USER | PTE_GLOBAL);
    CHECK_EQ(map_spare(v, entry & ~PTE_PRESENT), 0);
    CHECK_EQ(spare_pte(v), entry & ~PTE_PRESENT);
}

TEST(an_update_can_keep_accessed_and_dirty)
{
    struct vcpu *v = start_vcpu(1);
    pte_t entry = pte_make(new_frame(v), PTE_PRESENT | PTE_USER | PTE_GLOBAL);
    paddr_t place = mfn_to_paddr(first_l1(v)) + SPARE_INDEX * sizeof(pte_t);

    CHECK_EQ(map_spare(v, entry | PTE_WRITABLE | PTE_DIRTY), 0);
    *(struct mmu_update *)arguments_of(v) =
        (struct mmu_update){ place | MMU_PT_UPDATE_PRESERVE_AD, entry };
    CHECK_EQ(hypercall(v, do_mmu_update, argument_address(v), 1, 0, DOMID_SELF), 0);
    CHECK_EQ(spare_pte(v), entry | PTE_DIRTY);
}

/* G3 */
TEST(a_grant_entry_cannot_be_forged_copied_or_upgraded)
{
    struct vcpu *v = start_vcpu(1), *other = start_vcpu(2);
    paddr_t place = mfn_to_paddr(first_l1(v)) + SPARE_INDEX * sizeof(pte_t);
    struct hold *grant = grant_map(v, guest_of(other), new_frame(other), false, place);
    pte_t entry = spare_pte(v);

    CHECK_EQ(write_pte(v, first_l1(v), 20, entry), -XEN_EINVAL);
    CHECK_EQ(map_spare(v, pte_make(new_frame(v), READ_ONLY | PTE_GRANT)), -XEN_EINVAL);
    CHECK_EQ(map_spare(v, entry | PTE_WRITABLE), -XEN_EINVAL);
    CHECK_EQ(map_spare(v, entry & ~PTE_GRANT), -XEN_EBUSY);
    CHECK_EQ(map_spare(v, entry & ~PTE_ACCESSED), 0);
    CHECK(grant_unmap(grant));

    grant = grant_map(v, guest_of(other), new_frame(other), true, place);
    CHECK_EQ(map_spare(v, 0), 0);
    CHECK(!grant_unmap(grant));
    CHECK_EQ(frame_of(grant->mfn)->type_count, 1);
}

/* E10 */
TEST(descriptors_are_raised_to_ring_3_and_gates_refused)
{
    const uint64_t kernel_code = 0x00af9b000000ffff, ring_3_code = 0x00affb000000ffff;
    const uint64_t call_gate = 0x0000ec00e0080000;
    struct vcpu *v = start_vcpu(1);
    mfn_t gdt = new_frame(v);

    table_of(gdt)[1] = kernel_code;
    table_of(gdt)[511] = call_gate;
    CHECK(!hold_frame(guest_of(v), gdt, TYPE_DESCRIPTORS));
    CHECK_EQ(write_pte(v, gdt, 511, 0), 0);
    CHECK(hold_frame(guest_of(v), gdt, TYPE_DESCRIPTORS));
    CHECK_EQ(table_of(gdt)[1], ring_3_code);

    CHECK_EQ(hypercall(v, do_update_descriptor, mfn_to_paddr(gdt), call_gate, 0, 0), -XEN_EINVAL);
    CHECK_EQ(hypercall(v, do_update_descriptor, mfn_to_paddr(gdt), kernel_code, 0, 0), 0);
    CHECK_EQ(table_of(gdt)[0], ring_3_code);
    CHECK_EQ(write_pte(v, gdt, 2, call_gate), -XEN_EINVAL);
    CHECK_EQ(map_spare(v, pte_make(gdt, READ_WRITE)), -XEN_EBUSY);
    CHECK_EQ(hypercall(v, do_update_descriptor, mfn_to_paddr(first_l1(v)), 0, 0, 0), -XEN_EINVAL);
}

/* I4 */
TEST(an_entry_open_to_l1tf_crashes_a_guest_on_affected_cpus)
{
    const pte_t unsafe = pte_make(M2P_MFN, 0), inverted = ~unsafe & PTE_ADDRESS;

    cpu_choose_model(HASWELL);
    world_boot();

    struct vcpu *dom0_vcpu = start_vcpu(0), *v = start_vcpu(2), *pinning = start_vcpu(3);
    mfn_t l2 = new_frame(pinning);

    CHECK_EQ(map_spare(dom0_vcpu, unsafe), 0);
    CHECK_EQ(map_spare(v, inverted), 0);
    CHECK_EQ(map_spare(v, PTE_PAT), 0);
    CHECK(!has_crashed(v));
    CHECK_EQ(map_spare(v, unsafe), -XEN_EINVAL);
    CHECK(has_crashed(v) && spare_pte(v) == PTE_PAT);

    table_of(l2)[3] = PTE_LARGE;
    CHECK_EQ(pin(pinning, l2, 2), -XEN_EINVAL);
    CHECK(has_crashed(pinning));
}

TEST(an_entry_open_to_l1tf_is_stored_on_other_cpus)
{
    CHECK_EQ(map_spare(start_vcpu(1), pte_make(M2P_MFN, 0)), 0);
}

TEST(pv_l1tf_chooses_the_check_for_each_side)
{
    cpu_choose_model(HASWELL);
    machine.command_line = "spec-ctrl=no";
    world_boot();
    CHECK_EQ(map_spare(start_vcpu(1), pte_make(M2P_MFN, 0)), 0);
    CHECK(machine_option("pv-l1tf", ""));
    CHECK_EQ(map_spare(start_vcpu(2), pte_make(M2P_MFN, 0)), -XEN_EINVAL);

    CHECK(!machine_option("pv-l1tf", "default"));
    CHECK(machine_option("pv-l1tf", "dom0,no-domu"));
    CHECK_EQ(map_spare(start_vcpu(3), pte_make(M2P_MFN, 0)), 0);
    CHECK(PANICS(map_spare(start_vcpu(0), pte_make(M2P_MFN, 0))));
    CHECK(logged("Domain 0 crashed: not-present L1 entry"));
}
