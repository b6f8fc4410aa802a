/* Grant tables.  A domU grants to itself where one domain is enough, and to dom0 where not. */
#include "test.h"

#define REF       GNTTAB_NR_RESERVED_ENTRIES
#define IN_USE    (GTF_reading | GTF_writing)
#define READ_ONLY (GNTMAP_host_map | GNTMAP_readonly)

static volatile struct grant_entry_v1 *table;

static int16_t setup_table(xen_pfn_t *frames, uint32_t count)
{
    struct gnttab_setup_table op = { .dom = DOMID_SELF,
                                     .nr_frames = count,
                                     .frame_list.p = frames };

    MUST(HYPERCALL(grant_table_op, GNTTABOP_setup_table, &op, 1));
    return op.status;
}

static domid_t own_id(void)
{
    return port_status(alloc_unbound(DOMID_SELF, DOMID_SELF)).u.unbound.dom;
}

static void grant(grant_ref_t ref, domid_t to, const void *page, uint16_t flags)
{
    xen_pfn_t frame;

    if (!table) {
        MUST(setup_table(&frame, 1));
        map(SCRATCH(100), frame << PAGE_SHIFT | PTE_DATA);
        table = (struct grant_entry_v1 *)SCRATCH(100);
    }
    table[ref].frame = mfn_of(page);
    table[ref].domid = to;
    table[ref].flags = GTF_permit_access | flags;
}

/* Gives the handle, or the negative status. */
static int map_grant(domid_t from, grant_ref_t ref, uint64_t address, uint32_t flags)
{
    struct gnttab_map_grant_ref op = {
        .host_addr = address, .flags = flags, .ref = ref, .dom = from, .status = 1
    };

    MUST(HYPERCALL(grant_table_op, GNTTABOP_map_grant_ref, &op, 1));
    REQUIRE(op.status <= 0);
    return op.status ? op.status : (int)op.handle;
}

static int16_t unmap_grant(grant_handle_t handle, uint64_t address)
{
    struct gnttab_unmap_grant_ref op = { .host_addr = address, .handle = handle, .status = 1 };

    MUST(HYPERCALL(grant_table_op, GNTTABOP_unmap_grant_ref, &op, 1));
    return op.status;
}

/* Grants a page to this domain itself, and maps it at SCRATCH(0). */
static int map_own_page(const void *page, uint32_t flags)
{
    grant(REF, own_id(), page, 0);
    int handle = map_grant(own_id(), REF, SCRATCH(0), flags);

    REQUIRE(handle >= 0);
    return handle;
}

TEST(grant_table_grows_to_its_limit, .rows = "G5", .place = IN_DOMU)
{
    struct gnttab_query_size size = { .dom = DOMID_SELF };
    struct gnttab_set_version version = { .version = 2 };
    xen_pfn_t frames[5];

    EXPECT_EQ(setup_table(frames, 5), GNTST_general_error);
    EXPECT_EQ(setup_table(frames, 4), GNTST_okay);
    MUST(HYPERCALL(grant_table_op, GNTTABOP_query_size, &size, 1));
    EXPECT_EQ(size.nr_frames, 4);
    EXPECT_EQ(size.max_nr_frames, 4);
    EXPECT_EQ(HYPERCALL(grant_table_op, GNTTABOP_set_version, &version, 1), -XEN_ENOSYS);
    version.version = 1;
    EXPECT_EQ(HYPERCALL(grant_table_op, GNTTABOP_set_version, &version, 1), 0);
    EXPECT_EQ(mmuext(MMUEXT_PIN_L1_TABLE, frames[3], 0), -XEN_EINVAL);
}

TEST(grant_is_mapped_and_unmapped, .rows = "G2", .place = IN_DOMU)
{
    uint64_t *page = page_holding(1);
    int handle = map_own_page(page, GNTMAP_host_map | GNTMAP_application_map);

    EXPECT_EQ(table[REF].flags & IN_USE, IN_USE);
    EXPECT_EQ(user_result(peek, SCRATCH(0)), 1);
    poke(SCRATCH(0), 2);
    EXPECT_EQ(peek((uint64_t)page), 2);

    EXPECT_EQ(unmap_grant(handle, SCRATCH(0)), GNTST_okay);
    EXPECT_EQ(table[REF].flags & IN_USE, 0);
    EXPECT_EQ(TRAP(peek(SCRATCH(0))), VEC_PF);
    EXPECT_EQ(run_user(peek, SCRATCH(0)), VEC_PF);
    EXPECT_EQ(unmap_grant(handle, SCRATCH(0)), GNTST_bad_handle);
}

TEST(grant_is_mapped_by_pte_address, .rows = "G2", .place = IN_DOMU)
{
    uint32_t flags = GNTMAP_host_map | GNTMAP_contains_pte | 1 << _GNTMAP_guest_avail0;
    uint64_t entry = machine_address(&scratch_l1[1]);

    grant(REF, own_id(), page_holding(3), 0);
    EXPECT_EQ(map_grant(own_id(), REF, machine_address(&kernel_l4[SPARE_SLOT]), flags),
              GNTST_general_error);
    EXPECT_EQ(map_grant(own_id(), REF, entry + 4, flags), GNTST_general_error);
    EXPECT_EQ(table[REF].flags & IN_USE, 0);
    int handle = map_grant(own_id(), REF, entry, flags);

    REQUIRE(handle >= 0);
    EXPECT_EQ(peek(SCRATCH(1)), 3);
    EXPECT_EQ(scratch_l1[1] & PTE_SOFT, PTE_SOFT);
    EXPECT_EQ(unmap_grant(handle, entry), GNTST_okay);
    EXPECT_EQ(scratch_l1[1], 0);
}

TEST(status_flags_follow_the_last_mapping, .rows = "G2", .place = IN_DOMU)
{
    int writer = map_own_page(alloc_page(), GNTMAP_host_map);
    int reader = map_grant(own_id(), REF, SCRATCH(1), READ_ONLY);

    EXPECT_EQ(TRAP(poke(SCRATCH(1), 1)), VEC_PF);
    MUST(unmap_grant(writer, SCRATCH(0)));
    EXPECT_EQ(table[REF].flags & IN_USE, GTF_reading);
    MUST(unmap_grant(reader, SCRATCH(1)));
    EXPECT_EQ(table[REF].flags & IN_USE, 0);
}

TEST(refused_map_changes_nothing, .rows = "G1 G2", .place = IN_DOMU)
{
    domid_t self = own_id();

    grant(REF, self, alloc_page(), GTF_readonly);
    grant(REF + 1, self + 1, alloc_page(), 0);
    grant(REF + 2, self, kernel_l4, 0);
    EXPECT_EQ(map_grant(self, REF, SCRATCH(0), GNTMAP_host_map), GNTST_general_error);
    EXPECT_EQ(map_grant(self, REF + 1, SCRATCH(0), READ_ONLY), GNTST_general_error);
    EXPECT_EQ(map_grant(self, REF + 2, SCRATCH(0), GNTMAP_host_map), GNTST_general_error);
    EXPECT_EQ(map_grant(self, REF + 3, SCRATCH(0), READ_ONLY), GNTST_general_error);
    EXPECT_EQ(map_grant(self, REF, SPARE_ADDRESS, READ_ONLY), GNTST_general_error);
    EXPECT_EQ(map_grant(self, 4 * PAGE_SIZE / 8, SCRATCH(0), READ_ONLY), GNTST_bad_gntref);
    EXPECT_EQ(map_grant(self, ~0U, SCRATCH(0), READ_ONLY), GNTST_bad_gntref);
    EXPECT_EQ(map_grant(self + 1, REF, SCRATCH(0), READ_ONLY), GNTST_bad_domain);
    EXPECT_EQ(unmap_grant(~0U, SCRATCH(0)), GNTST_bad_handle);
    for (unsigned int i = 0; i < 4; i++)
        EXPECT_EQ(table[REF + i].flags & IN_USE, 0);
    EXPECT_EQ(scratch_l1[0], 0);
}

TEST(unmap_checks_the_entry, .rows = "G3", .place = IN_DOMU)
{
    int handle = map_own_page(alloc_page(), GNTMAP_host_map);

    map(SCRATCH(1), pte_of(alloc_page(), PTE_DATA));
    EXPECT_EQ(unmap_grant(handle, SCRATCH(1)), GNTST_general_error);
    EXPECT_EQ(unmap_grant(handle, SCRATCH(2)), GNTST_general_error);
    EXPECT_NE(scratch_l1[1], 0);
    EXPECT_EQ(table[REF].flags & IN_USE, IN_USE);
    EXPECT_EQ(unmap_grant(handle, SCRATCH(0)), GNTST_okay);
}

TEST(clearing_a_grant_pte_drops_no_reference, .rows = "G3", .place = IN_DOMU,
     .xenolith_only = HOSTILE)
{
    uint64_t *page = alloc_page();
    int handle = map_own_page(page, GNTMAP_host_map);

    make_readonly(page);
    map(SCRATCH(0), 0);
    EXPECT_EQ(table[REF].flags & IN_USE, IN_USE);
    EXPECT_EQ(pin(page, 1), -XEN_EINVAL);

    /* An ordinary mapping of the same frame is no stand-in. */
    map(SCRATCH(0), pte_of(page, PTE_DATA | PTE_NX));
    EXPECT_EQ(unmap_grant(handle, SCRATCH(0)), GNTST_general_error);
}

TEST(pinned_grant_ignores_later_changes, .rows = "G4", .place = IN_DOMU)
{
    int first = map_own_page(page_holding(1), GNTMAP_host_map);

    table[REF].frame = mfn_of(page_holding(2));
    int second = map_grant(own_id(), REF, SCRATCH(1), GNTMAP_host_map);

    REQUIRE(second >= 0);
    EXPECT_EQ(peek(SCRATCH(1)), 1);
    EXPECT_EQ(unmap_grant(first, SCRATCH(0)), GNTST_okay);
    EXPECT_EQ(unmap_grant(second, SCRATCH(1)), GNTST_okay);
}

TEST(handles_run_out_at_the_domains_limit, .rows = "G5 B5", .place = IN_DOMU,
     .xenolith_only = HOSTILE)
{
    domid_t self = own_id();
    unsigned int count = 0;
    int handle;

    grant(REF, self, alloc_page(), 0);
    while ((handle = map_grant(self, REF, SCRATCH(0), READ_ONLY)) >= 0 && count++ < PAGE_SIZE)
        map(SCRATCH(0), 0);
    EXPECT_EQ(handle, GNTST_no_space);
    EXPECT_GE(count, 128);
}

static int16_t copy(struct gnttab_copy_ptr from, struct gnttab_copy_ptr to, uint16_t length,
                    uint16_t flags)
{
    struct gnttab_copy op = {
        .source = from, .dest = to, .len = length, .flags = flags, .status = 1
    };

    MUST(HYPERCALL(grant_table_op, GNTTABOP_copy, &op, 1));
    return op.status;
}

static struct gnttab_copy_ptr own_frame(const void *page, uint16_t offset)
{
    return (
        struct gnttab_copy_ptr){ .u.gmfn = mfn_of(page), .domid = DOMID_SELF, .offset = offset };
}

TEST(copy_stays_inside_one_frame, .rows = "G4", .place = IN_DOMU)
{
    uint64_t *page = alloc_page();
    struct gnttab_copy_ptr granted = { .u.ref = REF, .domid = own_id() };

    grant(REF, granted.domid, page_holding(0x1122), GTF_readonly);
    EXPECT_EQ(copy(granted, own_frame(page, PAGE_SIZE - 8), 8, GNTCOPY_source_gref), GNTST_okay);
    EXPECT_EQ(page[TABLE_ENTRIES - 1], 0x1122);
    EXPECT_EQ(copy(granted, own_frame(page, PAGE_SIZE - 8), 9, GNTCOPY_source_gref),
              GNTST_bad_copy_arg);
    EXPECT_EQ(copy(granted, own_frame(page, 0xffff), 2, GNTCOPY_source_gref), GNTST_bad_copy_arg);
    EXPECT_EQ(copy(granted, own_frame(scratch_l1, 0), 8, GNTCOPY_source_gref), GNTST_general_error);
    EXPECT_EQ(copy(own_frame(page, 0), granted, 8, GNTCOPY_dest_gref), GNTST_general_error);
    EXPECT_EQ(table[REF].flags & IN_USE, 0);
}

static volatile int contested_handle;
static volatile int16_t second_status;

static void unmap_when_asked(void)
{
    for (uint64_t round = 1; round <= 20; round++) {
        AWAIT(mailbox->step == round);
        second_status = unmap_grant(contested_handle, SCRATCH(0));
        mailbox->value[0] = round;
    }
}

TEST(racing_unmaps_release_once, .rows = "G2", .place = IN_DOMU, .xenolith_only = HOSTILE)
{
    uint64_t *page = alloc_page();

    start_second_vcpu(unmap_when_asked);
    for (uint64_t round = 1; round <= 20; round++) {
        contested_handle = map_own_page(page, GNTMAP_host_map);
        mailbox->step = round;
        int16_t first_status = unmap_grant(contested_handle, SCRATCH(0));

        AWAIT(mailbox->value[0] == round);
        EXPECT_EQ((first_status == GNTST_okay) + (second_status == GNTST_okay), 1);
    }
    make_readonly(page);
    EXPECT_EQ(pin(page, 1), 0);
}

static void grant_to_dom0(void)
{
    uint64_t *page = page_holding(11);

    grant(REF, 0, page, 0);
    mailbox->step = 1;
    AWAIT(peek((uint64_t)page) == 12);
}

TEST(granted_frame_outlives_its_domain, .rows = "G4 B6", .place = IN_DOM0)
{
    struct guest *guest = start_guest(grant_to_dom0);
    struct gnttab_copy_ptr granted = { .u.ref = REF, .domid = guest->id };
    uint64_t *page = alloc_page();

    AWAIT(guest->mailbox->step);
    EXPECT_EQ(copy(granted, own_frame(page, 0), 8, GNTCOPY_source_gref), GNTST_okay);
    EXPECT_EQ(page[0], 11);
    int handle = map_grant(guest->id, REF, SCRATCH(0), GNTMAP_host_map);

    REQUIRE(handle >= 0);
    poke(SCRATCH(0), 12);
    judge_guest(guest);
    begin_destroying(guest);
    destroy_guest(create_guest(grant_to_dom0));
    EXPECT_EQ(peek(SCRATCH(0)), 12);
    EXPECT_EQ(unmap_grant(handle, SCRATCH(0)), GNTST_okay);
    AWAIT(!domain_exists(granted.domid));
}

static void map_from_dom0(void)
{
    REQUIRE(map_grant(0, REF, SCRATCH(0), GNTMAP_host_map) >= 0);
    poke(SCRATCH(0), 21);
}

TEST(dying_mapper_releases_its_grants, .rows = "G2 B6", .place = IN_DOM0)
{
    struct guest *guest = create_guest(map_from_dom0);
    uint64_t *page = alloc_page();

    table = NULL;
    grant(REF, guest->id, page, 0);
    control_guest(guest, XEN_DOMCTL_unpausedomain);
    judge_guest(guest);
    EXPECT_EQ(page[0], 21);
    EXPECT_EQ(table[REF].flags & IN_USE, IN_USE);
    destroy_guest(guest);
    EXPECT_EQ(table[REF].flags & IN_USE, 0);
    table[REF].flags = 0;
    page[0] = 0;
    make_readonly(page);
    EXPECT_EQ(pin(page, 1), 0);
}
