/* Multicalls, and calls so long that the hypervisor must interrupt and restart them. */
#include "test.h"
#include "../snippets.h"

#define UNTOUCHED 0x5555
#define VERSION   (4 << 16 | 17)
#define ENTRY(name, ...)                                                                           \
    {                                                                                              \
        .op = __HYPERVISOR_##name, .result = UNTOUCHED, .args = { __VA_ARGS__ }                    \
    }

TEST(multicall_gives_each_entry_its_result, .rows = "B4")
{
    struct multicall_entry calls[] = {
        ENTRY(update_va_mapping, SCRATCH(0), pte_of(page_holding(6), PTE_DATA), UVMF_INVLPG),
        ENTRY(update_va_mapping, SCRATCH(1), pte_of(kernel_l4, PTE_DATA), UVMF_INVLPG),
        { .op = 1000 },
        ENTRY(xen_version, XENVER_version),
    };

    EXPECT_EQ(HYPERCALL(multicall, calls, ARRAY_SIZE(calls)), 0);
    EXPECT_EQ(calls[0].result, 0);
    EXPECT_EQ(calls[1].result, -XEN_EBUSY);
    EXPECT_EQ(calls[2].result, -XEN_ENOSYS);
    EXPECT_EQ(calls[3].result, VERSION);
    EXPECT_EQ(peek(SCRATCH(0)), 6);
    EXPECT_EQ(HYPERCALL(multicall, calls, 0), 0);
    EXPECT_EQ(HYPERCALL(multicall, UNMAPPED, 1), -XEN_EFAULT);
}

TEST(later_entries_see_earlier_mappings, .rows = "T5")
{
    char *old = alloc_page(), *new = alloc_page();
    struct multicall_entry calls[] = {
        ENTRY(xen_version, XENVER_capabilities, SCRATCH(0)),
        ENTRY(update_va_mapping, SCRATCH(0), pte_of(new, PTE_DATA), UVMF_INVLPG),
        ENTRY(xen_version, XENVER_capabilities, SCRATCH(0)),
    };

    map(SCRATCH(0), pte_of(old, PTE_DATA));
    MUST(HYPERCALL(multicall, calls, ARRAY_SIZE(calls)));
    EXPECT_EQ(old[0], 'x');
    EXPECT_EQ(new[0], 'x');
}

TEST(multicall_cannot_nest, .rows = "B4", .xenolith_only = HOSTILE)
{
    struct multicall_entry inner = ENTRY(xen_version, XENVER_version);
    struct multicall_entry outer = ENTRY(multicall, (uint64_t)&inner, 1);

    HYPERCALL(multicall, &outer, 1);
    EXPECT_EQ(outer.result, -XEN_EINVAL);
    EXPECT_EQ(inner.result, UNTOUCHED);
}

/* The hypervisor may refuse the iret or obey it, but must not go on in user mode. */
TEST(multicall_does_not_outlive_kernel_mode, .rows = "B4", .xenolith_only = HOSTILE)
{
    struct multicall_entry calls[] = { ENTRY(iret, 0), ENTRY(xen_version, XENVER_version) };
    struct iret_context *target = (struct iret_context *)((char *)alloc_page() + PAGE_SIZE / 2);

    *target = user_frame(do_ud2);
    REQUIRE_EQ(TRAP(asm volatile("mov %0, %%rsp; syscall; ud2" : : "r"(target),
                                 "a"(__HYPERVISOR_multicall), "D"(calls), "S"(2) : "rcx", "r11",
                                 "memory")),
               VEC_UD);
    if (CAUGHT.frame.cs & 3)
        EXPECT_EQ(calls[1].result, UNTOUCHED);
    else
        EXPECT((long)calls[0].result < 0);
}

/* A tree of this many full L1 tables takes many turns to validate. */
#define BIG_TREE_L1S 64

static uint64_t *big_l2(uint64_t pte, uint64_t last_pte)
{
    uint64_t *l2 = alloc_page();

    for (unsigned int i = 0; i < BIG_TREE_L1S; i++) {
        uint64_t *l1 = alloc_page();

        for (unsigned int slot = 0; slot < TABLE_ENTRIES; slot++)
            l1[slot] = pte;
        if (i == BIG_TREE_L1S - 1)
            l1[TABLE_ENTRIES - 1] = last_pte;
        make_readonly(l1);
        l2[i] = pte_of(l1, PTE_TABLE);
    }
    make_readonly(l2);
    return l2;
}

static void start_ticking(void)
{
    struct vcpu_set_periodic_timer period = { .period_ns = MILLISECOND };

    MUST(HYPERCALL(vcpu_op, VCPUOP_set_periodic_timer, 0, &period));
    cpus[0].info->evtchn_upcall_mask = 0;
}

/* Only a frame with no writable mapping left can be pinned. */
static void expect_no_writable_mapping(void *page)
{
    make_readonly(page);
    EXPECT_EQ(pin(page, 1), 0);
}

TEST(big_tree_is_pinned_and_unpinned_under_interrupts, .rows = "B1 B2")
{
    uint64_t *data = alloc_page(), pte = pte_of(data, PTE_DATA), *l2 = big_l2(pte, pte);

    start_ticking();
    MUST(pin(l2, 2));
    EXPECT_EQ(try_make_writable(l2), -XEN_EBUSY);
    MUST(unpin(l2));
    expect_no_writable_mapping(data);
}

TEST(late_error_in_a_big_tree_is_unwound, .rows = "B1 P5")
{
    uint64_t *data = alloc_page();
    uint64_t *l2 = big_l2(pte_of(data, PTE_DATA), pte_of(kernel_l4, PTE_DATA));

    start_ticking();
    EXPECT_EQ(pin(l2, 2), DIFFERS(-XEN_EINVAL, -XEN_EBUSY));
    expect_no_writable_mapping(data);
}

/* A repeated pin or unpin would fail, so success shows that each ran once. */
TEST(restarted_batch_does_each_item_once, .rows = "B1 B3")
{
    uint64_t pte = pte_of(image_start, PTE_P), frame = mfn_of(big_l2(pte, pte));
    struct mmuext_op ops[4];
    struct multicall_entry calls[3];
    unsigned int done[ARRAY_SIZE(calls)] = { 0 };

    for (unsigned int i = 0; i < ARRAY_SIZE(ops); i++)
        ops[i] = (struct mmuext_op){ .cmd = i % 2 ? MMUEXT_UNPIN_TABLE : MMUEXT_PIN_L2_TABLE,
                                     .arg1.mfn = frame };
    for (unsigned int i = 0; i < ARRAY_SIZE(calls); i++)
        calls[i] = (struct multicall_entry)ENTRY(mmuext_op, (uint64_t)ops, ARRAY_SIZE(ops),
                                                 (uint64_t)&done[i], DOMID_SELF);
    start_ticking();
    MUST(HYPERCALL(multicall, calls, ARRAY_SIZE(calls)));
    for (unsigned int i = 0; i < ARRAY_SIZE(calls); i++) {
        EXPECT_EQ(calls[i].result, 0);
        EXPECT_EQ(done[i], ARRAY_SIZE(ops));
    }
}

TEST(long_update_batch_counts_every_item, .rows = "B1 B3")
{
    uint64_t *target = alloc_page();
    struct mmu_update *batch = (struct mmu_update *)SCRATCH(0), *page = alloc_page();
    unsigned int per_page = PAGE_SIZE / sizeof(*page), pages = 40, done = 0;

    for (unsigned int i = 0; i < per_page; i++)
        page[i] = (struct mmu_update){ machine_address(&target[i]), i };
    for (unsigned int i = 0; i < pages; i++)
        map(SCRATCH(i), pte_of(page, PTE_P));
    start_ticking();
    EXPECT_EQ(HYPERCALL(mmu_update, batch, pages * per_page + 1, &done, DOMID_SELF), -XEN_EFAULT);
    EXPECT_EQ(done, pages * per_page);
    EXPECT_EQ(target[per_page - 1], per_page - 1);
}

static uint64_t contested_frame;

static void pin_and_unpin(void)
{
    for (unsigned int round = 0; round < 6; round++) {
        mmuext(MMUEXT_PIN_L2_TABLE, contested_frame, 0);
        mmuext(MMUEXT_UNPIN_TABLE, contested_frame, 0);
    }
}

TEST(two_vcpus_validate_one_tree, .rows = "B2", .place = IN_DOMU, .xenolith_only = HOSTILE)
{
    uint64_t *data = alloc_page(), pte = pte_of(data, PTE_DATA), *l2 = big_l2(pte, pte);

    contested_frame = mfn_of(l2);
    start_second_vcpu(pin_and_unpin);
    pin_and_unpin();
    join_second_vcpu();
    EXPECT_EQ(try_make_writable(l2), 0);
    expect_no_writable_mapping(data);
}

static void validate_forever(void)
{
    uint64_t pte = pte_of(alloc_page(), PTE_DATA);

    contested_frame = mfn_of(big_l2(pte, pte));
    for (;; pin_and_unpin())
        mailbox->step = 1;
}

TEST(domain_dies_in_the_middle_of_a_validation, .rows = "B2 B6", .place = IN_DOM0,
     .xenolith_only = HOSTILE)
{
    for (unsigned int round = 0; round < 4; round++) {
        struct guest *guest = start_guest(validate_forever);

        AWAIT(guest->mailbox->step);
        sleep_for(round * MILLISECOND);
        destroy_guest(guest);
    }
}
