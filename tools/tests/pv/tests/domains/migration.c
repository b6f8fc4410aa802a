/* What a migration needs: dirty tracking that misses no write, and a TSC that keeps its rate. */
#include "test.h"

#define NEEDS_SHADOWS "Debian's latest Xen tracks no PV guest"

/* A step changes only a few pages: its own, and the stacks and variables of the runtime. */
#define MAX_DIRTY_PAGES 24

#define DESCRIPTOR_ACCESSED BIT(40)
#define LARGE_PAGE_SIZE     BIT(21)

/* The guest's side. Every step runs twice, so that the second finds the TLB warm. */

static uint64_t *data, *other_data, *descriptors;

static uint64_t increment(uint64_t address)
{
    poke(address, peek(address) + 1);
    return 0;
}

static void write_in_kernel_mode(void)
{
    increment((uint64_t)data);
}

static void write_in_user_mode(void)
{
    user_result(increment, (uint64_t)data);
}

static void write_on_the_second_vcpu(void)
{
    mailbox->value[0] = 1;
    AWAIT(!mailbox->value[0]);
}

static void serve_as_second_vcpu(void)
{
    for (;; yield()) {
        if (mailbox->value[0]) {
            write_in_kernel_mode();
            mailbox->value[0] = 0;
        }
    }
}

/* The runstate holds times, so each call writes something new. */
static void let_a_hypercall_write(void)
{
    uint64_t before = data[1];

    MUST(HYPERCALL(vcpu_op, VCPUOP_get_runstate_info, 0, data));
    EXPECT_NE(data[1], before);
}

static void remap_and_write(void)
{
    uint64_t *page = other_data, before = page[0];

    other_data = data;
    data = page;
    MUST(write_entry(&scratch_l1[0], pte_of(page, PTE_P | PTE_RW)));
    MUST(mmuext(MMUEXT_INVLPG_LOCAL, SCRATCH(0), 0));
    increment(SCRATCH(0));
    EXPECT_EQ(page[0], before + 1);
}

/* One in each turn, so that the CPU's write is the only one of its round. */
static void clear_or_set_the_accessed_bit_of_a_descriptor(void)
{
    if (descriptors[1] & DESCRIPTOR_ACCESSED) {
        WRITE_REGISTER(es, 0);
        MUST(HYPERCALL(update_descriptor, machine_address(&descriptors[1]),
                       DESC_DATA & ~DESCRIPTOR_ACCESSED));
    } else {
        WRITE_REGISTER(es, GDT_SELECTOR(1));
        EXPECT_EQ(peek((uint64_t)&descriptors[1]), DESC_DATA);
    }
}

/* More than the hypervisor keeps private tables for. */
static void write_through_many_tables(void)
{
    uint64_t before = data[0];

    for (unsigned int slot = 0; slot < TABLE_ENTRIES; slot++)
        increment(SPARE_ADDRESS + slot * LARGE_PAGE_SIZE);
    EXPECT_EQ(peek((uint64_t)data), before + TABLE_ENTRIES);
}

/* An entry that went straight into a shadow would lead the CPU past the tracking. */
static void link_a_tree_and_write(void)
{
    MUST(write_entry(&kernel_l4[SPARE_SLOT + 1], kernel_l4[SPARE_SLOT]));
    increment(SPARE_ADDRESS + BIT(39));
}

/* So would a shadow that was filled from the guest's own L4. */
static void write_on_a_new_root(void)
{
    MUST(mmuext(MMUEXT_NEW_BASEPTR, mfn_of(new_root(kernel_l4[SPARE_SLOT])), 0));
    increment(SPARE_ADDRESS);
    MUST(mmuext(MMUEXT_NEW_BASEPTR, mfn_of(kernel_l4), 0));
}

static void (*const steps[])(void) = {
    write_in_kernel_mode,      write_in_user_mode,    write_on_the_second_vcpu,
    write_through_many_tables, link_a_tree_and_write, write_on_a_new_root,
    let_a_hypercall_write,     remap_and_write,       clear_or_set_the_accessed_bit_of_a_descriptor,
};

/* The guest moves when mailbox->step is even. */
static void take_steps(void)
{
    data = alloc_page();
    other_data = alloc_page();
    descriptors = alloc_page();
    descriptors[1] = DESC_DATA;
    load_gdt(descriptors);

    struct tree tree = new_tree(pte_of(data, PTE_DATA));

    MUST(write_entry(&kernel_l4[SPARE_SLOT], pte_of(tree.l3, PTE_TABLE)));
    for (unsigned int slot = 1; slot < TABLE_ENTRIES; slot++)
        MUST(write_entry(&tree.l2[slot], pte_of(tree.l1, PTE_TABLE)));
    start_second_vcpu(serve_as_second_vcpu);

    for (unsigned int turn = 0;; turn++) {
        mailbox->step++;
        while (mailbox->step % 2)
            yield();
        steps[turn / 2]();
    }
}

/* dom0's side. */

static uint64_t checksum(const struct guest *guest, unsigned int pfn)
{
    uint64_t sum = 0;

    MUST(mmu_update_one(machine_address(scratch_l1), guest->p2m[pfn] << PAGE_SHIFT | PTE_P,
                        guest->id));
    MUST(mmuext(MMUEXT_INVLPG_LOCAL, SCRATCH(0), 0));
    for (uint64_t word = SCRATCH(0); word < SCRATCH(1); word += sizeof(uint64_t))
        sum = sum * 1000003 + peek(word);
    map(SCRATCH(0), 0);
    return sum;
}

/* Keeps checksums in place of copies. Each page that is not reported must still match its own. */
static unsigned int check_round(const struct guest *guest, bool first)
{
    static uint64_t sums[DOMU_PAGES];
    uint8_t dirty[DOMU_PAGES / 8];
    unsigned int count = 0;
    struct xen_domctl op = { .u.shadow_op = { .op = XEN_DOMCTL_SHADOW_OP_CLEAN,
                                              .mode = XEN_DOMCTL_SHADOW_LOGDIRTY_FINAL,
                                              .dirty_bitmap.p = dirty,
                                              .pages = DOMU_PAGES } };

    MUST(domctl(XEN_DOMCTL_shadow_op, guest->id, &op));
    for (unsigned int pfn = 0; pfn < DOMU_PAGES; pfn++) {
        bool reported = dirty[pfn / 8] & BIT(pfn % 8);
        uint64_t sum = checksum(guest, pfn);

        if (!first && !reported && sum != sums[pfn])
            fail("pv: # page %u changed unreported in step %lu\n", pfn, guest->mailbox->step / 4);
        sums[pfn] = sum;
        count += reported;
    }
    EXPECT_EQ(op.u.shadow_op.stats.dirty_count, count);
    return count;
}

static void pause_after_step(const struct guest *guest)
{
    AWAIT(guest->mailbox->step % 2 || guest->mailbox->verdict != PASSED);
    REQUIRE_EQ(guest->mailbox->verdict, PASSED);
    control_guest(guest, XEN_DOMCTL_pausedomain);
}

TEST(tracking_reports_every_page_that_changes_and_few_others, .place = IN_DOM0,
     .xenolith_only = NEEDS_SHADOWS)
{
    struct guest *guest = start_guest(take_steps);

    pause_after_step(guest);
    track_guest(guest, true);
    check_round(guest, true);
    for (unsigned int turn = 0; turn < 2 * ARRAY_SIZE(steps); turn++) {
        guest->mailbox->step++;
        control_guest(guest, XEN_DOMCTL_unpausedomain);
        pause_after_step(guest);
        EXPECT_GE(MAX_DIRTY_PAGES, check_round(guest, false));
    }
}

/* So slow that no real TSC could be taken for it. */
#define SLOW_KHZ      1000
#define SAVED_SECONDS 1000

static uint64_t user_tsc(uint64_t unused)
{
    return read_tsc() + unused;
}

static void read_a_slow_tsc(void)
{
    uint64_t start = read_tsc(), later;

    EXPECT_EQ(emulated_cpuid(0x40000003, 0).ecx, SLOW_KHZ);
    EXPECT_GE(start, SAVED_SECONDS * 1000UL * SLOW_KHZ - 1);
    sleep_for(5 * MILLISECOND);
    later = user_result(user_tsc, 0);
    EXPECT_GE(later, start + 4UL * SLOW_KHZ);
    EXPECT_GE(start + 60000UL * SLOW_KHZ, later);
    EXPECT_GE(now(), later * (MILLISECOND / SLOW_KHZ) - 1);
}

TEST(tsc_goes_on_at_the_rate_of_the_first_host, .place = IN_DOM0)
{
    struct guest *guest = create_guest(read_a_slow_tsc);
    struct xen_domctl op = { .u.tsc_info = { .gtsc_khz = SLOW_KHZ,
                                             .incarnation = 1,
                                             .elapsed_nsec = SAVED_SECONDS * SECOND } };

    MUST(domctl(XEN_DOMCTL_settscinfo, guest->id, &op));
    control_guest(guest, XEN_DOMCTL_unpausedomain);
    finish_guest(guest);
}
