/* Giving memory back, taking more, and exchanging it. */
#include "test.h"

#define SECRET 0x5ec2e75ec2e75ec2

static xen_pfn_t frames[DOMU_MAX_PAGES];

static long current_pages(void)
{
    domid_t self = DOMID_SELF;

    return HYPERCALL(memory_op, XENMEM_current_reservation, &self);
}

static long give_back(xen_pfn_t frame)
{
    return reservation_op(XENMEM_decrease_reservation, DOMID_SELF, &frame, 1, 0);
}

static xen_pfn_t new_frame(void)
{
    xen_pfn_t frame = 0x777;

    REQUIRE_EQ(reservation_op(XENMEM_populate_physmap, DOMID_SELF, &frame, 1, 0), 1);
    return frame;
}

TEST(balloon_gives_and_takes_frames, .rows = "P6")
{
    long before = current_pages();
    xen_pfn_t frame = new_frame();

    EXPECT_EQ(machine_to_phys_mapping[frame], 0x777);
    EXPECT_EQ(current_pages(), before + 1);
    map(SCRATCH(0), frame << PAGE_SHIFT | PTE_DATA);
    map(SCRATCH(0), 0);
    EXPECT_EQ(give_back(frame), 1);
    EXPECT_EQ(current_pages(), before);
    EXPECT_EQ(give_back(frame), 0);
    EXPECT_NE(try_map(SCRATCH(0), frame << PAGE_SHIFT | PTE_P), 0);
}

TEST(memory_stops_at_the_domains_limit, .rows = "B5", .place = IN_DOMU, .needs_own_builder = true)
{
    EXPECT_EQ(reservation_op(XENMEM_increase_reservation, DOMID_SELF, frames, DOMU_MAX_PAGES, 0),
              DOMU_MAX_PAGES - DOMU_PAGES);
    EXPECT_EQ(current_pages(), DOMU_MAX_PAGES);
    EXPECT_EQ(reservation_op(XENMEM_populate_physmap, DOMID_SELF, frames, 1, 0), 0);
}

TEST(huge_orders_and_counts_get_nothing, .rows = "B5", .place = IN_DOMU, .xenolith_only = HOSTILE,
     .needs_own_builder = true)
{
    static const unsigned int orders[] = { 20, 32, 52, 64, ~0U };

    for (unsigned int i = 0; i < ARRAY_SIZE(orders); i++) {
        frames[0] = 0;
        EXPECT(reservation_op(XENMEM_populate_physmap, DOMID_SELF, frames, 1, orders[i]) <= 0);
        frames[0] = mfn_of(image_start);
        EXPECT(reservation_op(XENMEM_decrease_reservation, DOMID_SELF, frames, 1, orders[i]) <= 0);
    }
    EXPECT(reservation_op(XENMEM_populate_physmap, DOMID_SELF, (void *)UNMAPPED, ~0UL, 0) <= 0);
    EXPECT_EQ(current_pages(), DOMU_PAGES);
}

/* The bits above a memory_op's command say where to resume. */
TEST(forged_resume_point_stays_in_bounds, .rows = "B3 P9", .place = IN_DOMU,
     .xenolith_only = HOSTILE, .needs_own_builder = true)
{
    struct xen_memory_reservation request = { .extent_start.p = frames,
                                              .nr_extents = 1,
                                              .domid = DOMID_SELF };
    uint64_t far = (HYPERVISOR_VIRT_START + BIT(39) - SCRATCH(0)) / sizeof(xen_pfn_t);

    HYPERCALL(memory_op, XENMEM_populate_physmap | 5 << 6, &request);
    EXPECT_EQ(frames[5], 0);

    request.extent_start.p = (xen_pfn_t *)SCRATCH(0);
    request.nr_extents = far + 1;
    HYPERCALL(memory_op, XENMEM_populate_physmap | far << 6, &request);
    EXPECT(current_pages() <= DOMU_PAGES + 1);
}

TEST(mapped_frame_stays_owned_after_it_is_given_back, .rows = "P6", .place = IN_DOMU,
     .xenolith_only = HOSTILE)
{
    xen_pfn_t frame = new_frame();

    map(SCRATCH(0), frame << PAGE_SHIFT | PTE_DATA);
    poke(SCRATCH(0), SECRET);
    give_back(frame);
    for (unsigned int i = 0; i < 64; i++)
        REQUIRE(new_frame() != frame);
    EXPECT_EQ(peek(SCRATCH(0)), SECRET);
}

TEST(giving_back_a_pinned_frame_does_not_unpin_it, .rows = "P6", .place = IN_DOMU,
     .xenolith_only = HOSTILE)
{
    xen_pfn_t frame = new_frame();

    MUST(mmuext(MMUEXT_CLEAR_PAGE, frame, 0));
    MUST(mmuext(MMUEXT_PIN_L1_TABLE, frame, 0));
    give_back(frame);
    EXPECT_EQ(try_map(SCRATCH(0), frame << PAGE_SHIFT | PTE_DATA), -XEN_EBUSY);
}

static long exchange_four(xen_pfn_t *out, unsigned int address_bits)
{
    struct xen_memory_exchange exchange = {
        .in = { .extent_start.p = frames, .nr_extents = 4, .domid = DOMID_SELF },
        .out = { .extent_start.p = out,
                 .nr_extents = 1,
                 .extent_order = 2,
                 .mem_flags = XENMEMF_address_bits(address_bits),
                 .domid = DOMID_SELF },
    };
    long rc = HYPERCALL(memory_op, XENMEM_exchange, &exchange);

    EXPECT_EQ(exchange.nr_exchanged, rc ? 0 : 4);
    return rc;
}

TEST(exchange_takes_only_unused_frames, .rows = "P6", .place = IN_DOM0)
{
    long before = current_pages();
    xen_pfn_t out = 0x800;

    for (unsigned int i = 0; i < 4; i++)
        frames[i] = new_frame();
    EXPECT_EQ(exchange_four(&out, 13), -XEN_ENOMEM);
    map(SCRATCH(0), frames[3] << PAGE_SHIFT | PTE_P);
    EXPECT_EQ(exchange_four(&out, 32), -XEN_EINVAL);
    map(SCRATCH(0), frames[0] << PAGE_SHIFT | PTE_DATA);
    map(SCRATCH(0), 0);

    MUST(exchange_four(&out, 32));
    EXPECT_EQ(out % 4, 0);
    EXPECT_EQ(machine_to_phys_mapping[out + 3], 0x803);
    EXPECT_EQ(reservation_op(XENMEM_decrease_reservation, DOMID_SELF, &out, 1, 2), 1);
    EXPECT_EQ(current_pages(), before);
}

#define SPARE_PAGES 128

static void visit_new_frames(void (*visit)(uint64_t address))
{
    REQUIRE_EQ(reservation_op(XENMEM_increase_reservation, DOMID_SELF, frames, SPARE_PAGES, 0),
               SPARE_PAGES);
    for (unsigned int i = 0; i < SPARE_PAGES; i++) {
        map(SCRATCH(0), frames[i] << PAGE_SHIFT | PTE_DATA);
        for (unsigned int offset = 0; offset < PAGE_SIZE; offset += 8)
            visit(SCRATCH(0) + offset);
    }
    map(SCRATCH(0), 0);
}

static void leave_secret(uint64_t address)
{
    poke(address, SECRET);
}

static void require_zero(uint64_t address)
{
    if (peek(address))
        REQUIRE_EQ(peek(address), 0);
}

static void leave_secrets_behind(void)
{
    visit_new_frames(require_zero);
    visit_new_frames(leave_secret);
    REQUIRE_EQ(reservation_op(XENMEM_decrease_reservation, DOMID_SELF, frames, SPARE_PAGES / 2, 0),
               SPARE_PAGES / 2);
}

static void look_for_secrets(void)
{
    for (unsigned int i = 0; i < 4; i++)
        visit_new_frames(require_zero);
}

TEST(new_frames_are_scrubbed, .rows = "B8", .place = IN_DOM0,
     .xenolith_only = "the ABI leaves it to a guest to scrub what it gives back")
{
    finish_guest(start_guest(leave_secrets_behind));
    finish_guest(start_guest(look_for_secrets));
}
