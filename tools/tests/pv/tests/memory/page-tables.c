/* Frame types: pinning, validation, and updates by hypercall. */
#include "test.h"

#define NO_SUCH_FRAME BIT(27)
#define APIC_FRAME    0xfee00UL

TEST(pinned_table_cannot_be_mapped_writable, .rows = "P1")
{
    for (unsigned int level = 1; level <= 4; level++) {
        uint64_t *table = alloc_page();

        EXPECT_EQ(pin(table, level), -XEN_EINVAL);
        make_readonly(table);
        MUST(pin(table, level));
        EXPECT_EQ(try_make_writable(table), -XEN_EBUSY);
        EXPECT_EQ(try_map(SCRATCH(0), pte_of(table, PTE_DATA)), -XEN_EBUSY);
        EXPECT_EQ(try_map(SCRATCH(0), pte_of(table, PTE_P)), 0);
        EXPECT_EQ(try_map(SCRATCH(0), pte_of(table, PTE_DATA)), -XEN_EBUSY);
        MUST(unpin(table));
        EXPECT_EQ(try_make_writable(table), 0);
    }
}

TEST(frame_has_one_type_at_a_time, .rows = "P1")
{
    uint64_t *table = alloc_page(), frame = mfn_of(table);

    make_readonly(table);
    for (unsigned int level = 1; level <= 3; level++) {
        MUST(pin(table, level));
        EXPECT_EQ(pin(table, level), -XEN_EINVAL);
        EXPECT_EQ(pin(table, level + 1), -XEN_EINVAL);
        EXPECT_EQ(HYPERCALL(set_gdt, &frame, 1), -XEN_EINVAL);
        MUST(unpin(table));
        EXPECT_EQ(unpin(table), -XEN_EINVAL);
    }
}

TEST(linking_a_tree_validates_all_of_it, .rows = "P1 P5")
{
    struct tree tree = new_tree(pte_of(page_holding(7), PTE_DATA));

    MUST(write_entry(&kernel_l4[SPARE_SLOT], pte_of(tree.l3, PTE_TABLE)));
    EXPECT_EQ(peek(SPARE_ADDRESS), 7);
    EXPECT_EQ(try_make_writable(tree.l1), -XEN_EBUSY);
    EXPECT_EQ(try_make_writable(tree.l2), -XEN_EBUSY);
    EXPECT_EQ(try_make_writable(tree.l3), -XEN_EBUSY);
    MUST(write_entry(&kernel_l4[SPARE_SLOT], 0));
    EXPECT_EQ(try_make_writable(tree.l1), 0);
}

TEST(table_keeps_its_type_until_the_last_reference, .rows = "P5")
{
    struct tree tree = new_tree(0);

    MUST(pin(tree.l2, 2));
    MUST(pin(tree.l1, 1));
    MUST(write_entry(&tree.l2[1], tree.l2[0]));
    MUST(unpin(tree.l1));
    MUST(write_entry(&tree.l2[0], 0));
    EXPECT_EQ(try_make_writable(tree.l1), -XEN_EBUSY);
    MUST(unpin(tree.l2));
    EXPECT_EQ(try_make_writable(tree.l1), 0);
}

TEST(failed_validation_drops_every_reference, .rows = "P5")
{
    uint64_t *data = alloc_page(), *l2 = alloc_page();
    struct tree good = new_tree(pte_of(data, PTE_DATA));
    struct tree bad = new_tree(pte_of(kernel_l4, PTE_DATA));

    l2[0] = pte_of(good.l1, PTE_TABLE);
    l2[300] = pte_of(bad.l1, PTE_TABLE);
    make_readonly(l2);
    EXPECT_EQ(pin(l2, 2), DIFFERS(-XEN_EINVAL, -XEN_EBUSY));
    EXPECT_EQ(try_make_writable(l2), 0);
    EXPECT_EQ(try_make_writable(good.l1), 0);
    EXPECT_EQ(try_make_writable(bad.l1), 0);
    make_readonly(data);
    EXPECT_EQ(pin(data, 1), 0);
}

TEST(table_cannot_map_itself_writable, .rows = "P1")
{
    uint64_t *table = alloc_page();

    table[5] = pte_of(table, PTE_DATA);
    make_readonly(table);
    EXPECT_EQ(pin(table, 1), DIFFERS(-XEN_EINVAL, -XEN_EBUSY));
}

TEST(entries_must_name_the_right_kind_of_frame, .rows = "P2")
{
    struct tree tree = new_tree(0);

    MUST(pin(tree.l3, 3));
    EXPECT_EQ(write_entry(&tree.l2[1], pte_of(alloc_page(), PTE_TABLE)), -XEN_EINVAL);
    EXPECT_EQ(write_entry(&tree.l2[1], pte_of(tree.l3, PTE_TABLE)), -XEN_EINVAL);
    EXPECT_EQ(write_entry(&tree.l3[1], pte_of(tree.l1, PTE_TABLE)), -XEN_EINVAL);
    EXPECT_EQ(write_entry(&tree.l2[1], NO_SUCH_FRAME << PAGE_SHIFT | PTE_TABLE), -XEN_EINVAL);
    EXPECT_EQ(tree.l2[1] | tree.l3[1], 0);
    EXPECT_EQ(mmuext(MMUEXT_PIN_L1_TABLE, NO_SUCH_FRAME, 0), -XEN_EINVAL);
    EXPECT_EQ(mmuext(MMUEXT_NEW_BASEPTR, NO_SUCH_FRAME, 0), -XEN_EINVAL);
    EXPECT_EQ(mmuext(MMUEXT_NEW_BASEPTR, mfn_of(tree.l3), 0), -XEN_EINVAL);
    EXPECT_EQ(mmuext(MMUEXT_NEW_USER_BASEPTR, mfn_of(tree.l3), 0), -XEN_EINVAL);
}

TEST(guest_cannot_map_io_memory, .rows = "P2 V4", .place = IN_DOMU)
{
    EXPECT_EQ(try_map(SCRATCH(0), APIC_FRAME << PAGE_SHIFT | PTE_P), -XEN_EPERM);
    EXPECT_EQ(try_map(SCRATCH(0), 0xb8000 | PTE_P), -XEN_EPERM);
    EXPECT_EQ(try_map(SCRATCH(0), NO_SUCH_FRAME << PAGE_SHIFT | PTE_P), -XEN_EPERM);
    EXPECT_EQ(scratch_l1[0], 0);
}

TEST(dom0_maps_firmware_but_not_the_apic, .rows = "P2", .place = IN_DOM0)
{
    map(SCRATCH(0), 0xff000 | PTE_P);
    /* The reset vector is a far jump. */
    EXPECT_EQ(peek(SCRATCH(0) + 0xff0) & 0xff, 0xea);
    EXPECT_EQ(try_map(SCRATCH(1), APIC_FRAME << PAGE_SHIFT | PTE_DATA), -XEN_EPERM);
}

TEST(large_pages_are_refused, .rows = "P3")
{
    struct tree tree = new_tree(0);
    uint64_t *l2 = page_holding(pte_of(tree.l1, PTE_TABLE | PTE_PS));

    make_readonly(l2);
    EXPECT_EQ(pin(l2, 2), -XEN_EINVAL);
    MUST(write_entry(&kernel_l4[SPARE_SLOT], pte_of(tree.l3, PTE_TABLE)));
    EXPECT_EQ(write_entry(&tree.l2[0], tree.l2[0] | PTE_PS), -XEN_EINVAL);
    EXPECT_EQ(write_entry(&tree.l3[0], tree.l3[0] | PTE_PS), -XEN_EINVAL);
    EXPECT_EQ(write_entry(&kernel_l4[SPARE_SLOT], kernel_l4[SPARE_SLOT] | PTE_PS), -XEN_EINVAL);
}

TEST(hypervisor_slots_cannot_be_updated, .rows = "P3")
{
    struct tree tree = new_tree(0);

    for (unsigned int slot = 256; slot < 272; slot++)
        EXPECT_EQ(write_entry(&kernel_l4[slot], pte_of(tree.l3, PTE_TABLE)), -XEN_EINVAL);
    EXPECT_EQ(try_map(HYPERVISOR_VIRT_START, pte_of(tree.l1, PTE_P)), -XEN_EINVAL);
    EXPECT_EQ(write_entry(&kernel_l4[272], pte_of(tree.l3, PTE_TABLE)), 0);
    EXPECT_EQ(write_entry(&kernel_l4[272], 0), 0);
}

TEST(hypervisor_slots_of_a_new_root_are_ignored, .rows = "P4 A11")
{
    struct tree tree = new_tree(pte_of(page_holding(99), PTE_DATA));
    uint64_t *root = new_root(0);

    MUST(try_make_writable(root));
    for (unsigned int slot = 256; slot < 272; slot++)
        root[slot] = pte_of(tree.l3, PTE_TABLE);
    make_readonly(root);
    MUST(mmuext(MMUEXT_NEW_BASEPTR, mfn_of(root), 0));
    EXPECT_EQ(machine_to_phys_mapping[mfn_of(image_start)], 0);
    EXPECT_EQ(try_make_writable(tree.l3), 0);
}

TEST(recursive_tables_are_refused, .rows = "P4", .xenolith_only = "the ABI allows them")
{
    struct tree tree = new_tree(0);

    EXPECT_EQ(write_entry(&kernel_l4[SPARE_SLOT], pte_of(kernel_l4, PTE_P)), -XEN_EINVAL);
    EXPECT_EQ(write_entry(&kernel_l4[SPARE_SLOT], pte_of(user_l4, PTE_P)), -XEN_EINVAL);
    MUST(pin(tree.l3, 3));
    EXPECT_EQ(write_entry(&tree.l3[1], pte_of(tree.l3, PTE_P)), -XEN_EINVAL);
    EXPECT_EQ(write_entry(&tree.l2[1], pte_of(tree.l2, PTE_P)), -XEN_EINVAL);
}

TEST(misaligned_entry_is_refused, .rows = "P7", .xenolith_only = HOSTILE)
{
    uint64_t pte = pte_of(alloc_page(), PTE_DATA);

    EXPECT_EQ(mmu_update_one(machine_address(scratch_l1) + 4, pte, DOMID_SELF), -XEN_EINVAL);
    EXPECT_EQ(scratch_l1[0] | scratch_l1[1], 0);
}

TEST(guest_cannot_choose_cache_attributes, .rows = "P8", .place = IN_DOMU)
{
    void *page = alloc_page();

    map(SCRATCH(0), pte_of(page, PTE_DATA));
    EXPECT_EQ(try_map(SCRATCH(0), pte_of(page, PTE_DATA | PTE_PCD)), -XEN_EINVAL);
    EXPECT_EQ(try_map(SCRATCH(0), pte_of(page, PTE_DATA | PTE_PWT)), -XEN_EINVAL);
    EXPECT_EQ(try_map(SCRATCH(0), pte_of(page, PTE_DATA | PTE_PAT)), -XEN_EINVAL);
}

TEST(loaded_root_holds_a_reference, .rows = "T2")
{
    uint64_t *root = new_root(0);

    MUST(mmuext(MMUEXT_NEW_BASEPTR, mfn_of(root), 0));
    EXPECT_EQ(READ_REGISTER(cr3), xen_pfn_to_cr3(mfn_of(root)));
    EXPECT_EQ(try_make_writable(root), -XEN_EBUSY);
    MUST(mmuext(MMUEXT_NEW_USER_BASEPTR, mfn_of(root), 0));
    MUST(mmuext(MMUEXT_NEW_BASEPTR, mfn_of(kernel_l4), 0));
    EXPECT_EQ(try_make_writable(root), -XEN_EBUSY);
    MUST(mmuext(MMUEXT_NEW_USER_BASEPTR, 0, 0));
    EXPECT_EQ(try_make_writable(root), 0);
}

TEST(update_of_an_ordinary_frame_is_a_store, .rows = "A8")
{
    uint64_t *page = alloc_page(), *gdt = alloc_page();

    MUST(write_entry(&page[3], 0x123456789abcdef1));
    EXPECT_EQ(page[3], 0x123456789abcdef1);
    make_readonly(page);
    MUST(write_entry(&page[4], 5));
    EXPECT_EQ(page[4], 5);

    load_gdt(gdt);
    EXPECT_EQ(write_entry(&gdt[1], DESC_DATA), -XEN_EINVAL);
    EXPECT_EQ(gdt[1], 0);
}

TEST(validation_sets_the_user_bit, .rows = "A10")
{
    uint64_t bits = PTE_U | PTE_KERNEL | PTE_G;
    struct tree tree = new_tree(pte_of(alloc_page(), PTE_DATA));

    MUST(write_entry(&tree.l2[0], pte_of(tree.l1, PTE_DATA)));
    for (unsigned int round = 0; round < 2; round++) {
        MUST(pin(tree.l2, 2));
        EXPECT_EQ(tree.l2[0] & PTE_U, PTE_U);
        EXPECT_EQ(tree.l1[0] & bits, PTE_U | PTE_KERNEL);
        MUST(unpin(tree.l2));
    }
    map(SCRATCH(0), tree.l1[0]);
    EXPECT_EQ(scratch_l1[0] & bits, PTE_U | PTE_KERNEL);
    map(SCRATCH(0), pte_of(alloc_page(), PTE_DATA | PTE_U));
    EXPECT_EQ(scratch_l1[0] & (PTE_U | PTE_KERNEL), PTE_U);
}

TEST(absent_entry_is_stored_unchanged, .rows = "A10")
{
    /* Linux's PROT_NONE: the address is inverted, to keep it clear of L1TF. */
    uint64_t entry = (~pte_of(alloc_page(), 0) & PTE_ADDRESS) | PTE_G | PTE_SOFT | PTE_NX;

    map(SCRATCH(0), entry);
    EXPECT_EQ(scratch_l1[0], entry);
    MUST(write_entry(&scratch_l1[1], entry));
    EXPECT_EQ(scratch_l1[1], entry);
}

TEST(update_can_preserve_accessed_and_dirty, .place = IN_BOTH)
{
    uint64_t pte = pte_of(alloc_page(), PTE_DATA), pointer = machine_address(scratch_l1);

    map(SCRATCH(0), pte);
    poke(SCRATCH(0), 1);
    MUST(mmu_update_one(pointer | MMU_PT_UPDATE_PRESERVE_AD, pte & ~PTE_RW, DOMID_SELF));
    EXPECT_EQ(scratch_l1[0] & (PTE_A | PTE_D | PTE_RW), PTE_A | PTE_D);
    MUST(mmu_update_one(pointer, pte, DOMID_SELF));
    EXPECT_EQ(scratch_l1[0] & (PTE_A | PTE_D | PTE_RW), PTE_RW);
}

TEST(batch_stops_at_its_first_error, .rows = "P5 P9")
{
    uint64_t pte = pte_of(alloc_page(), PTE_DATA);
    struct mmu_update batch[] = {
        { machine_address(&scratch_l1[0]), pte },
        { machine_address(&scratch_l1[1]), pte_of(kernel_l4, PTE_DATA) },
        { machine_address(&scratch_l1[2]), pte },
    };
    unsigned int done = 99;

    EXPECT_EQ(HYPERCALL(mmu_update, batch, 3, &done, DOMID_SELF), -XEN_EBUSY);
    EXPECT_EQ(done, 1);
    EXPECT_NE(scratch_l1[0], 0);
    EXPECT_EQ(scratch_l1[1] | scratch_l1[2], 0);

    /* Only the first request of this batch is mapped. */
    memcpy((void *)(SCRATCH(1) - sizeof(batch[0])), &batch[2], sizeof(batch[0]));
    EXPECT_EQ(HYPERCALL(mmu_update, SCRATCH(1) - sizeof(batch[0]), 2, &done, DOMID_SELF),
              -XEN_EFAULT);
    EXPECT_EQ(done, 1);
}

TEST(m2p_entry_can_be_set_by_the_owner, .rows = "P2")
{
    uint64_t mfn = mfn_of(alloc_page()), pfn = machine_to_phys_mapping[mfn];
    uint64_t pointer = mfn << PAGE_SHIFT | MMU_MACHPHYS_UPDATE;

    MUST(mmu_update_one(pointer, 0x4321, DOMID_SELF));
    EXPECT_EQ(peek((uint64_t)&machine_to_phys_mapping[mfn]), 0x4321);
    MUST(mmu_update_one(pointer, pfn, DOMID_SELF));
    EXPECT_EQ(mmu_update_one(NO_SUCH_FRAME << PAGE_SHIFT | MMU_MACHPHYS_UPDATE, 0, DOMID_SELF),
              -XEN_EINVAL);
    EXPECT_EQ(TRAP(poke((uint64_t)&machine_to_phys_mapping[mfn], pfn)), VEC_PF);
}

TEST(clear_and_copy_page_spare_tables, .rows = "A8")
{
    uint64_t *from = page_holding(3), *to = alloc_page();

    MUST(mmuext(MMUEXT_COPY_PAGE, mfn_of(to), mfn_of(from)));
    MUST(mmuext(MMUEXT_CLEAR_PAGE, mfn_of(from), 0));
    EXPECT_EQ(to[0], 3);
    EXPECT_EQ(from[0], 0);
    EXPECT_EQ(mmuext(MMUEXT_COPY_PAGE, mfn_of(scratch_l1), mfn_of(to)), -XEN_EINVAL);
    EXPECT_EQ(mmuext(MMUEXT_CLEAR_PAGE, mfn_of(user_l4), 0), -XEN_EINVAL);
}
