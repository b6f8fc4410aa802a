/* Page types, validation and flushes. The model checks counts and TLBs after every call here. */
#include "mm_world.h"

#include <xen/domctl.h>

#define FAN_OUT 3

static mfn_t first_l1(const struct vcpu *v)
{
    return guest_of(v)->tables[1];
}

static long map_spare(struct vcpu *v, pte_t entry)
{
    return write_entry(v, first_l1(v), SPARE_SLOT, entry);
}

static pte_t spare_entry(const struct vcpu *v)
{
    return table_of(first_l1(v))[SPARE_SLOT];
}

static uint64_t flushes(const struct vcpu *v)
{
    return v->domain->xpti->domain_flushes;
}

/* An unvalidated tree with FAN_OUT children to a table, whose leaves all map one frame. */
struct tree {
    mfn_t top, last_l1, data;
};

static struct tree new_tree(const struct vcpu *v, unsigned int top_level)
{
    mfn_t tables[1 + FAN_OUT * (1 + FAN_OUT * (1 + FAN_OUT))] = { new_frame(v) };
    mfn_t data = new_frame(v);
    unsigned int done = 0, count = 1;

    for (unsigned int level = top_level; level >= 1; level--) {
        for (unsigned int end = count; done < end; done++) {
            for (size_t i = 0; i < FAN_OUT; i++) {
                mfn_t child = level == 1 ? data : (tables[count++] = new_frame(v));

                table_of(tables[done])[i * 100] = pte_make(child, READ_WRITE);
            }
        }
    }
    if (top_level == TOP_LEVEL)
        table_of(tables[0])[BASE_SLOT] = pte_make(guest_of(v)->tables[3], READ_WRITE);
    return (struct tree){ tables[0], tables[count - 1], data };
}

/* Starts a pin that is interrupted at once, and leaves its arguments for the restart. */
static void begin_pin(struct vcpu *v, mfn_t l4, unsigned long *args)
{
    *(struct mmuext_op *)arguments_of(v) =
        (struct mmuext_op){ .cmd = MMUEXT_PIN_L4_TABLE, .arg1.mfn = l4 };
    args[0] = argument_address(v);
    args[1] = 1;
    args[2] = 0;
    args[3] = DOMID_SELF;
    world.budget = 5000;
    CHECK_EQ(hypercall_once(v, do_mmuext_op, args), -XEN_ERESTART);
    world.budget = WORK_BUDGET;
}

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
    CHECK_EQ(write_entry(v, guest_of(v)->tables[3], 1, pte_make(mfn, READ_WRITE)), -XEN_EINVAL);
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
    CHECK_EQ(map_spare(v, pte_make(WORLD_FRAMES, READ_ONLY)), -XEN_EPERM);
    CHECK_EQ(map_spare(v, PTE_ADDRESS | READ_ONLY), -XEN_EINVAL);
    CHECK_EQ(write_entry_from(v, first_l1(v), 20, pte_make(foreign, READ_ONLY), 2), -XEN_EPERM);
    CHECK_EQ(write_entry(v, guest_of(v)->tables[2], 1, pte_make(first_l1(other), READ_ONLY)),
             -XEN_EINVAL);
    CHECK_EQ(write_entry(v, foreign, 0, 0), -XEN_EINVAL);
    CHECK_EQ(spare_entry(v), 0);
}

TEST(dom0_maps_devices_the_m2p_and_other_domains)
{
    struct vcpu *v = start_vcpu(0), *other = start_vcpu(1);
    mfn_t l1 = first_l1(v), foreign = new_frame(other);

    CHECK_EQ(map_spare(v, pte_make(0, READ_WRITE)), 0);
    CHECK_EQ(map_spare(v, pte_make(WITHHELD_MFN, READ_ONLY)), -XEN_EPERM);
    CHECK_EQ(map_spare(v, pte_make(READ_ONLY_MFN, READ_WRITE | PTE_NO_CACHE)), 0);
    CHECK(!(spare_entry(v) & PTE_WRITABLE));
    CHECK_EQ(write_entry_from(v, l1, 20, pte_make(DEVICE_MFN, READ_WRITE), DOMID_IO), 0);
    CHECK_EQ(write_entry_from(v, l1, 20, pte_make(new_frame(v), READ_ONLY), DOMID_IO), -XEN_EBUSY);

    CHECK_EQ(write_entry_from(v, l1, 21, pte_make(M2P_MFN, READ_WRITE), DOMID_XEN), -XEN_EPERM);
    CHECK_EQ(write_entry_from(v, l1, 21, pte_make(M2P_MFN - 1, READ_ONLY), DOMID_XEN), -XEN_EPERM);
    CHECK_EQ(write_entry_from(v, l1, 21, pte_make(M2P_MFN, READ_ONLY), DOMID_XEN), 0);

    CHECK_EQ(write_entry_from(v, l1, 22, pte_make(foreign, READ_WRITE), 5), -XEN_ESRCH);
    CHECK_EQ(write_entry_from(v, l1, 22, pte_make(first_l1(other), READ_WRITE), 1), -XEN_EBUSY);
    CHECK_EQ(write_entry_from(v, l1, 22, pte_make(foreign, READ_WRITE), 1), 0);

    /* A12 */
    CHECK_EQ(pin(other, foreign, 1), -XEN_EINVAL);
    CHECK_EQ(write_entry(v, l1, 22, 0), 0);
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

        CHECK_EQ(write_entry(v, tables[level], table_index(BASE_ADDRESS, level), large),
                 -XEN_EINVAL);
        table_of(fresh)[1] = large;
        CHECK_EQ(pin(v, fresh, level), -XEN_EINVAL);
    }
    for (unsigned int slot = SLOT_M2P; slot < SLOT_GUEST_AGAIN; slot++)
        CHECK_EQ(write_entry(v, tables[4], slot, pte_make(tables[3], READ_WRITE)), -XEN_EINVAL);
}

/* P4, A11 */
TEST(hypervisor_slots_are_zeroed_and_recursive_tables_refused)
{
    struct vcpu *v = start_vcpu(1);
    mfn_t l4 = new_frame(v);

    table_of(l4)[SLOT_PRIVATE] = pte_make(M2P_MFN, READ_WRITE);
    table_of(l4)[1] = pte_make(l4, READ_ONLY);
    CHECK_EQ(pin(v, l4, 4), -XEN_EINVAL);
    CHECK_EQ(write_entry(v, l4, 1, 0), 0);
    CHECK_EQ(pin(v, l4, 4), 0);
    CHECK_EQ(table_of(l4)[SLOT_PRIVATE], 0);
    CHECK_EQ(write_entry(v, l4, 1, pte_make(l4, READ_ONLY)), -XEN_EINVAL);
}

/* P5 */
TEST(a_failed_validation_drops_what_it_took)
{
    struct vcpu *v = start_vcpu(1);
    struct tree tree = new_tree(v, 4);

    table_of(tree.last_l1)[511] = pte_make(tree.top, READ_WRITE);
    for (world.budget = 1; world.budget <= WORK_BUDGET; world.budget *= 20) {
        CHECK_EQ(pin(v, tree.top, 4), -XEN_EINVAL);
        CHECK_EQ(frame_table[tree.data].type_count, 0);
        CHECK_EQ(frame_table[tree.top].type_count, 0);
    }
    CHECK_EQ(write_entry(v, tree.last_l1, 511, 0), 0);
    CHECK_EQ(pin(v, tree.top, 4), 0);
}

/* P5 */
TEST(counts_do_not_overflow)
{
    struct vcpu *v = start_vcpu(1);
    mfn_t data = new_frame(v);

    frame_table[data] = (struct frame){ .owner = FRAME_OWNER(1),
                                        .type = TYPE_WRITABLE,
                                        .references = COUNT_LIMIT,
                                        .type_count = COUNT_LIMIT };
    frame_table[guest_of(v)->tables[4]].type_count = COUNT_LIMIT;
    CHECK_EQ(arch_frame_get(v->domain, data, true), -XEN_EINVAL);
    CHECK_EQ(arch_frame_get(v->domain, data, false), -XEN_EINVAL);
    CHECK_EQ(mm_set_root(v, MODE_USER, guest_of(v)->tables[4]), -XEN_EINVAL);
}

/* P7 */
TEST(unaligned_entries_are_refused)
{
    struct vcpu *v = start_vcpu(1);
    paddr_t unaligned = (first_l1(v) << PAGE_SHIFT) + SPARE_SLOT * sizeof(pte_t) + 4;

    *(struct mmu_update *)arguments_of(v) = (struct mmu_update){ unaligned, 0 };
    CHECK_EQ(hypercall(v, do_mmu_update, argument_address(v), 1, 0, DOMID_SELF), -XEN_EINVAL);
    CHECK_EQ(hypercall(v, do_update_descriptor, (new_frame(v) << PAGE_SHIFT) + 4, 0, 0, 0),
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
        CHECK_EQ(write_entry(v, l1, 0, pte_make(data, READ_WRITE | attributes[i])), 0);
        CHECK_EQ(pin(v, l1, 1), -XEN_EINVAL);
    }
}

/* P9 */
TEST(guest_pointers_are_checked_over_their_whole_range)
{
    static const gva_t bad[] = { SPARE_ADDRESS - 8,  SPARE_ADDRESS + PAGE_SIZE - 8,
                                 HYPERVISOR_START,   DIRECT_MAP_START,
                                 ENTRY_PAGE_START,   BASE_ADDRESS & ~BIT(63),
                                 0xfffffffffffffff8, SPARE_ADDRESS + 2 * PAGE_SIZE };
    struct vcpu *v = start_vcpu(0);
    char buffer[16];

    CHECK_EQ(map_spare(v, pte_make(new_frame(v), READ_ONLY)), 0);
    CHECK_EQ(write_entry(v, first_l1(v), SPARE_SLOT + 2, pte_make(DEVICE_MFN, READ_WRITE)), 0);
    for (unsigned int i = 0; i < ARRAY_SIZE(bad); i++)
        CHECK_EQ(hypercall(v, do_mmu_update, bad[i], 1, 0, DOMID_SELF), -XEN_EFAULT);

    world_enter(v);
    CHECK_EQ(copy_from_guest(buffer, SPARE_ADDRESS, sizeof(buffer)), 0);
    CHECK_EQ(copy_to_guest(SPARE_ADDRESS, buffer, sizeof(buffer)), -XEN_EFAULT);
}

TEST(the_walker_sets_accessed_and_dirty_and_honours_no_execute)
{
    struct vcpu *v = start_vcpu(1);
    struct guest_fault fault;
    char byte = 1;

    CHECK_EQ(map_spare(v, pte_make(new_frame(v), PTE_PRESENT | PTE_WRITABLE | PTE_NO_EXECUTE)), 0);
    world_enter(v);
    CHECK(guest_read(v, MODE_KERNEL, &byte, SPARE_ADDRESS, 1, &fault));
    CHECK_EQ(spare_entry(v) & (PTE_ACCESSED | PTE_DIRTY), PTE_ACCESSED);
    CHECK(guest_write(v, MODE_KERNEL, SPARE_ADDRESS, &byte, 1, &fault));
    CHECK(spare_entry(v) & PTE_DIRTY);

    CHECK(!guest_fetch(v, MODE_KERNEL, &byte, SPARE_ADDRESS + 5, 1, &fault));
    CHECK_EQ(fault.address, SPARE_ADDRESS + 5);
    CHECK_EQ(fault.error_code, FAULT_PRESENT | FAULT_FETCH);
    CHECK(!guest_write(v, MODE_USER, SPARE_ADDRESS, &byte, 1, &fault));
    CHECK_EQ(fault.error_code, FAULT_WRITE);
}

/* L1 */
TEST(validation_and_teardown_are_preemptible)
{
    struct vcpu *v = start_vcpu(1);
    struct tree tree = new_tree(v, 4);
    const unsigned int l1_tables = FAN_OUT * FAN_OUT * FAN_OUT;

    world.budget = 1;
    CHECK_EQ(pin(v, tree.top, 4), 0);
    CHECK(world.restarts > l1_tables);
    CHECK_EQ(frame_table[tree.data].type_count, l1_tables * FAN_OUT);

    world.restarts = 0;
    CHECK_EQ(mmuext(v, MMUEXT_UNPIN_TABLE, tree.top), 0);
    CHECK(world.restarts > l1_tables);
    CHECK_EQ(frame_table[tree.data].type_count, 0);
}

/* L1, A12 */
TEST(setting_both_roots_is_preemptible)
{
    struct vcpu *dom0_vcpu = start_vcpu(0), *v = start_vcpu(1);

    world.budget = 1000;
    for (unsigned int round = 0; round < 2; round++) {
        struct tree kernel = new_tree(v, 4), user = new_tree(v, 4);
        unsigned int calls = 0;
        int result;

        do {
            world_enter(dom0_vcpu);
            result = mm_set_roots(v, kernel.top, user.top);
            world_leave();
            CHECK(++calls < 1000);
        } while (result == -XEN_ERESTART);
        CHECK(result == 0 && calls > 10);
        CHECK_EQ(frame_table[kernel.top].type_count, 1);
        CHECK_EQ(frame_table[user.top].type_count, 1);
    }
}

/* L2 */
TEST(an_interrupted_validation_may_be_finished_and_resumed_by_another_vcpu)
{
    struct vcpu *v = start_vcpu(1);

    for (unsigned int valid = 0; valid < 2; valid++) {
        struct tree tree = new_tree(v, 4);
        unsigned long args[HYPERCALL_ARGS];

        table_of(tree.last_l1)[1] = valid ? 0 : pte_make(DEVICE_MFN, READ_ONLY);
        begin_pin(v, tree.top, args);
        CHECK_EQ(map_spare(v + 1, 0), 0);
        CHECK(mm_is_finished(v->domain));

        /* With no budget, this could not validate again. */
        world.budget = 1;
        CHECK_EQ(hypercall_once(v + 1, do_mmuext_op, args), valid ? 0 : -XEN_EINVAL);
        CHECK_EQ(frame_table[tree.top].type_count, valid);
    }
}

/* L2 */
TEST(a_domain_may_die_in_the_middle_of_a_validation)
{
    struct vcpu *v = start_vcpu(1);
    unsigned long args[HYPERCALL_ARGS];

    begin_pin(v, new_tree(v, 4).top, args);
    world.budget = 1000;
    guest_destroy(guest_of(v));
    CHECK_EQ(guest_of(v)->references, 0);
}

/* L3 */
TEST(a_restarted_batch_counts_each_item_once)
{
    struct vcpu *v = start_vcpu(1);
    struct mmu_update *updates = arguments_of(v);
    unsigned int *done = (unsigned int *)&updates[10];
    gva_t done_address = argument_address(v) + 10 * sizeof(*updates);
    mfn_t data = new_frame(v);

    for (unsigned int i = 0; i < 10; i++)
        updates[i] = (struct mmu_update){ (first_l1(v) << PAGE_SHIFT) + (20 + i) * sizeof(pte_t),
                                          pte_make(i == 7 ? DEVICE_MFN : data, READ_WRITE) };
    *done = 99;
    world.budget = 1;
    CHECK_EQ(hypercall(v, do_mmu_update, argument_address(v), 10, done_address, DOMID_SELF),
             -XEN_EPERM);
    CHECK_EQ(*done, 7);
    CHECK_EQ(world.restarts, 7);
    CHECK_EQ(frame_table[data].type_count, 7);
    CHECK_EQ(v->domain->mm->changes, 0);
}

/* T12 */
TEST(a_change_of_type_flushes_running_and_inactive_vcpus_once)
{
    struct vcpu *v = start_vcpu(1), *other = start_vcpu(2);

    /* The second round crosses the epoch's wrap-around. */
    for (unsigned int running = 0; running < 2; running++) {
        mfn_t first = new_frame(v), second = new_frame(v);
        uint64_t before = flushes(v);

        world_run(v + 1, 0);
        CHECK_EQ(map_spare(v, pte_make(first, READ_WRITE)), 0);
        CHECK_EQ(map_spare(v, pte_make(second, READ_WRITE)), 0);
        CHECK_EQ(map_spare(v, 0), 0);
        CHECK_EQ(flushes(v), before);

        if (!running)
            world_run(other, 0);
        CHECK_EQ(pin(v, first, 1), 0);
        CHECK_EQ(pin(v, second, 1), 0);
        CHECK_EQ(flushes(v), before + 1);
        world_run(v + 1, 0);
        model_check_tlb_is_fresh(v + 1);
        v->domain->xpti->epoch = UINT32_MAX;
    }
}

/* T12 */
TEST(a_table_that_becomes_writable_is_flushed_from_the_pointer_caches)
{
    struct vcpu *v = start_vcpu(1);
    mfn_t l1 = new_frame(v), l2 = guest_of(v)->tables[2];

    world_run(v + 1, 0);
    CHECK_EQ(write_entry(v, l2, 1, pte_make(l1, READ_WRITE)), 0);
    CHECK_EQ(write_entry(v, l2, 1, 0), 0);
    CHECK_EQ(flushes(v), 0);

    /* A8: a plain store. */
    CHECK_EQ(write_entry(v, l1, 0, pte_make(l2, READ_WRITE)), 0);
    CHECK_EQ(table_of(l1)[0], pte_make(l2, READ_WRITE));
    CHECK_EQ(flushes(v), 1);
}

/* F6 */
TEST(only_writes_that_could_leave_stale_entries_count_as_changes)
{
    struct vcpu *v = start_vcpu(1);
    const uint64_t *changes = &v->domain->mm->changes;
    mfn_t l4 = guest_of(v)->tables[4], data = new_frame(v);
    struct tree other = new_tree(v, 4);

    CHECK_EQ(pin(v, other.top, 4), 0);
    CHECK_EQ(mmuext(v, MMUEXT_NEW_BASEPTR, other.top), 0);
    CHECK_EQ(mmuext(v, MMUEXT_NEW_BASEPTR, l4), 0);
    CHECK_EQ(hypercall(v, do_update_descriptor, data << PAGE_SHIFT, 0, 0, 0), 0);
    CHECK_EQ(map_spare(v, pte_make(data, READ_WRITE)), 0);
    CHECK_EQ(*changes, 0);

    CHECK_EQ(map_spare(v, pte_make(data, READ_ONLY)), 0);
    CHECK_EQ(*changes, 1);
    CHECK_EQ(write_entry(v, l4, 5, pte_make(guest_of(v)->tables[3], READ_WRITE)), 0);
    CHECK_EQ(*changes, 2);
    CHECK(grant_unmap(grant_map(v, guest_of(v), data, true, (first_l1(v) << PAGE_SHIFT) + 800)));
    CHECK_EQ(*changes, 3);
    CHECK_EQ(mmuext(v, MMUEXT_UNPIN_TABLE, other.top), 0);
    CHECK(*changes > 3);
}

/* A10 */
TEST(only_user_pages_are_global_even_when_read_back)
{
    struct vcpu *v = start_vcpu(1);
    pte_t entry = pte_make(new_frame(v), READ_WRITE);

    CHECK_EQ(map_spare(v, entry | PTE_GLOBAL), 0);
    CHECK_EQ(spare_entry(v), entry | PTE_USER | PTE_GUEST_KERNEL);
    CHECK_EQ(map_spare(v, spare_entry(v)), 0);
    CHECK_EQ(spare_entry(v), entry | PTE_USER | PTE_GUEST_KERNEL);
    CHECK_EQ(map_spare(v, entry | PTE_USER), 0);
    CHECK_EQ(spare_entry(v), entry | PTE_USER | PTE_GLOBAL);
    CHECK_EQ(map_spare(v, entry & ~PTE_PRESENT), 0);
    CHECK_EQ(spare_entry(v), entry & ~PTE_PRESENT);
}

TEST(an_update_can_keep_accessed_and_dirty)
{
    struct vcpu *v = start_vcpu(1);
    pte_t entry = pte_make(new_frame(v), PTE_PRESENT | PTE_USER | PTE_GLOBAL);
    paddr_t slot = (first_l1(v) << PAGE_SHIFT) + SPARE_SLOT * sizeof(pte_t);

    CHECK_EQ(map_spare(v, entry | PTE_WRITABLE | PTE_DIRTY), 0);
    *(struct mmu_update *)arguments_of(v) =
        (struct mmu_update){ slot | MMU_PT_UPDATE_PRESERVE_AD, entry };
    CHECK_EQ(hypercall(v, do_mmu_update, argument_address(v), 1, 0, DOMID_SELF), 0);
    CHECK_EQ(spare_entry(v), entry | PTE_DIRTY);
}

/* G3 */
TEST(a_grant_entry_cannot_be_forged_copied_or_upgraded)
{
    struct vcpu *v = start_vcpu(1), *other = start_vcpu(2);
    paddr_t slot = (first_l1(v) << PAGE_SHIFT) + SPARE_SLOT * sizeof(pte_t);
    struct hold *grant = grant_map(v, guest_of(other), new_frame(other), false, slot);
    pte_t entry = spare_entry(v);

    CHECK_EQ(write_entry(v, first_l1(v), 20, entry), -XEN_EINVAL);
    CHECK_EQ(map_spare(v, pte_make(new_frame(v), READ_ONLY | PTE_GRANT)), -XEN_EINVAL);
    CHECK_EQ(map_spare(v, entry | PTE_WRITABLE), -XEN_EINVAL);
    CHECK_EQ(map_spare(v, entry & ~PTE_GRANT), -XEN_EBUSY);
    CHECK_EQ(map_spare(v, entry & ~PTE_ACCESSED), 0);
    CHECK(grant_unmap(grant));

    grant = grant_map(v, guest_of(other), new_frame(other), true, slot);
    CHECK_EQ(map_spare(v, 0), 0);
    CHECK(!grant_unmap(grant));
    CHECK_EQ(frame_table[grant->mfn].type_count, 1);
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
    CHECK_EQ(write_entry(v, gdt, 511, 0), 0);
    CHECK(hold_frame(guest_of(v), gdt, TYPE_DESCRIPTORS));
    CHECK_EQ(table_of(gdt)[1], ring_3_code);

    CHECK_EQ(hypercall(v, do_update_descriptor, gdt << PAGE_SHIFT, call_gate, 0, 0), -XEN_EINVAL);
    CHECK_EQ(hypercall(v, do_update_descriptor, gdt << PAGE_SHIFT, kernel_code, 0, 0), 0);
    CHECK_EQ(table_of(gdt)[0], ring_3_code);
    CHECK_EQ(write_entry(v, gdt, 2, call_gate), -XEN_EINVAL);
    CHECK_EQ(map_spare(v, pte_make(gdt, READ_WRITE)), -XEN_EBUSY);
    CHECK_EQ(hypercall(v, do_update_descriptor, first_l1(v) << PAGE_SHIFT, 0, 0, 0), -XEN_EINVAL);
}

/* I4 */
TEST(an_entry_open_to_l1tf_crashes_a_guest_on_affected_cpus)
{
    const pte_t unsafe = pte_make(M2P_MFN, 0), inverted = ~unsafe & PTE_ADDRESS;
    struct vcpu *unaffected = start_vcpu(1);

    cpu_features.vendor = VENDOR_INTEL;

    struct vcpu *dom0_vcpu = start_vcpu(0), *v = start_vcpu(2), *pinning = start_vcpu(3);
    mfn_t l2 = new_frame(pinning);

    CHECK_EQ(map_spare(unaffected, unsafe), 0);
    CHECK_EQ(map_spare(dom0_vcpu, unsafe), 0);
    CHECK_EQ(map_spare(v, inverted), 0);
    CHECK_EQ(map_spare(v, PTE_PAT), 0);
    CHECK(!guest_of(v)->crashed);
    CHECK_EQ(map_spare(v, unsafe), -XEN_EINVAL);
    CHECK(guest_of(v)->crashed && spare_entry(v) == PTE_PAT);

    table_of(l2)[3] = PTE_LARGE;
    CHECK_EQ(pin(pinning, l2, 2), -XEN_EINVAL);
    CHECK(guest_of(pinning)->crashed);
}

/* A13 */
TEST(frame_info_follows_the_end_of_an_interrupted_validation)
{
    struct vcpu *dom0_vcpu = start_vcpu(0), *v = start_vcpu(1);
    struct tree tree = new_tree(v, 4);
    xen_pfn_t *list = arguments_of(dom0_vcpu);
    struct xen_domctl_getpageframeinfo3 request = { .num = 4,
                                                    .array.p =
                                                        (xen_pfn_t *)argument_address(dom0_vcpu) };
    unsigned long args[HYPERCALL_ARGS];

    begin_pin(v, tree.top, args);
    list[0] = guest_of(v)->tables[4];
    list[1] = tree.last_l1;
    list[2] = tree.data;
    list[3] = first_l1(dom0_vcpu);
    world_enter(dom0_vcpu);
    CHECK_EQ(mm_get_frame_info(v->domain, &request), 0);
    CHECK_EQ(list[0], XEN_DOMCTL_PFINFO_L4TAB | XEN_DOMCTL_PFINFO_LPINTAB);
    CHECK_EQ(list[1], XEN_DOMCTL_PFINFO_L1TAB);
    CHECK_EQ(list[2], XEN_DOMCTL_PFINFO_NOTAB);
    CHECK_EQ(list[3], XEN_DOMCTL_PFINFO_XTAB);
}
