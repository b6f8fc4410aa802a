/* Grant tables: each call's status, and the references and flushes that go with it. */
#include <pthread.h>
#include <string.h>

#include "common/grant/grant_state.h"
#include "mm/world.h"

#define HOST_MAP      GNTMAP_host_map
#define READ_ONLY_MAP (GNTMAP_host_map | GNTMAP_readonly)

/* The mapper has PTEs for the pages that are numbered below this, after its first L1. */
#define PAGES (2 * TABLE_ENTRIES)

static struct domain *mapper, *granter;
static struct grant_entry_v1 *table;
static mfn_t granted, granted_read_only, page_table, mappers_own, mappers_l1s[2];
static unsigned int granters_own_references;
static int flushes, restarts;

/* What has happened to each frame. */
static struct history {
    int stale_mappings;
    bool dirty;
} histories[WORLD_FRAMES];

static struct history *history_of(mfn_t mfn)
{
    return &histories[mfn_number(mfn)];
}

/* The frame's references, but for the allocation's. */
static int references(mfn_t mfn)
{
    return (int)(frame_of(mfn)->references - 1 + frame_of(mfn)->type_count);
}

WRAP(int, arch_grant_unmap, struct vcpu *v, uint64_t host_address, unsigned int flags, mfn_t mfn)
{
    int status = real_arch_grant_unmap(v, host_address, flags, mfn);

    history_of(mfn)->stale_mappings += status == GNTST_okay;
    return status;
}

WRAP(void, arch_flush_domain, struct domain *d)
{
    CHECK_EQ(d, mapper);
    real_arch_flush_domain(d);
    __atomic_add_fetch(&flushes, 1, __ATOMIC_SEQ_CST);
    WRITE_ONCE(history_of(granted)->stale_mappings, 0);
    WRITE_ONCE(history_of(granted_read_only)->stale_mappings, 0);
}

/* A TLB may keep a cleared PTE until the flush, so each such PTE needs a reference until then. */
WRAP(bool, arch_frame_put_in_batch, struct domain *d, mfn_t mfn, bool writable)
{
    int stale_mappings = READ_ONCE(history_of(mfn)->stale_mappings);
    bool is_freed = real_arch_frame_put_in_batch(d, mfn, writable);

    CHECK(!stale_mappings || references(mfn) >= stale_mappings);
    return is_freed;
}

WRAP(void, arch_mark_dirty, struct domain *d, mfn_t mfn)
{
    WRITE_ONCE(history_of(mfn)->dirty, true);
    real_arch_mark_dirty(d, mfn);
}

static long call_here(unsigned int command, void *list, unsigned int count)
{
    unsigned long args[HYPERCALL_ARGS] = { command, (unsigned long)list, count };

    for (;; restarts++) {
        this_entry()->work_left = WORK_BUDGET;

        long result = do_grant_table_op(this_cpu()->vcpu, args);

        if (result != -XEN_ERESTART)
            return result;
    }
}

/* The model knows nothing of the frames that these calls hold, so the test stays entered. */
static long call(struct domain *d, unsigned int command, void *list, unsigned int count)
{
    if (this_cpu()->vcpu->domain != d)
        world_enter(d->vcpus[0]);
    return call_here(command, list, count);
}

/* Page 0 stands for the address 0, which an unmap takes for "none". */
static uint64_t address_of(unsigned int page)
{
    return page ? BASE_ADDRESS + (TABLE_ENTRIES + page) * PAGE_SIZE : 0;
}

static pte_t pte_of(unsigned int page)
{
    return table_of(mappers_l1s[page / TABLE_ENTRIES])[page % TABLE_ENTRIES];
}

static struct vcpu *start_with_limits(domid_t id, int frames, int maptrack_frames)
{
    world.config.max_grant_frames = frames;
    world.config.max_maptrack_frames = maptrack_frames;
    return start_vcpu(id);
}

static void start_mapper(void)
{
    struct vcpu *v = start_with_limits(1, 2, 2);

    mapper = v->domain;
    mappers_own = new_frame(v);
    for (unsigned int i = 0; i < ARRAY_SIZE(mappers_l1s); i++) {
        mappers_l1s[i] = new_frame(v);
        CHECK_EQ(write_pte(v, guest_of(v)->tables[2], 1 + i, pte_make(mappers_l1s[i], READ_WRITE)),
                 0);
    }
}

/* Grant 0 is writable and grant 1 read-only. The mapper has room for 512 handles. */
static void start(void)
{
    struct vcpu *v = start_with_limits(2, 2, 0);
    mfn_t mfn;

    granter = v->domain;
    granted = new_frame(v);
    granted_read_only = new_frame(v);
    page_table = first_l1(v);
    start_mapper();

    world_enter(mapper->vcpus[0]);
    machine.shares_test_memory = true;
    CHECK_EQ(grants_get_frame(granter, 0, &mfn), 0);
    table = mfn_to_virt(mfn);
    table[0] = (struct grant_entry_v1){ GTF_permit_access, mapper->id, mfn_number(granted) };
    table[1] = (struct grant_entry_v1){ GTF_permit_access | GTF_readonly, mapper->id,
                                        mfn_number(granted_read_only) };
    granters_own_references = granter->references;
}

/* Gives the handle, or the negative status. */
static int map(grant_ref_t ref, unsigned int page, uint32_t flags)
{
    struct gnttab_map_grant_ref op = {
        .host_addr = address_of(page), .flags = flags, .ref = ref, .dom = granter->id, .status = 1
    };

    CHECK_EQ(call(mapper, GNTTABOP_map_grant_ref, &op, 1), 0);
    CHECK(op.status <= 0);
    return op.status ? op.status : (int)op.handle;
}

static int unmap(grant_handle_t handle, unsigned int page, uint64_t bus_address)
{
    struct gnttab_unmap_grant_ref op = { address_of(page), bus_address, handle, 1 };

    CHECK_EQ(call(mapper, GNTTABOP_unmap_grant_ref, &op, 1), 0);
    return op.status;
}

static int in_use_flags(grant_ref_t ref)
{
    return table[ref].flags & (GTF_reading | GTF_writing);
}

static void check_nothing_is_held(void)
{
    CHECK(!references(granted) && !references(granted_read_only) && !references(mappers_own));
    CHECK_EQ(frame_of(page_table)->references, 1);
    CHECK_EQ(in_use_flags(0) | in_use_flags(1), 0);
    CHECK_EQ(granter->references, granters_own_references);
}

TEST(references_and_handles_are_bounds_checked)
{
    start();
    CHECK_EQ(map(GRANTS_PER_FRAME, 1, HOST_MAP), GNTST_bad_gntref);
    CHECK_EQ(map(~0U, 1, HOST_MAP), GNTST_bad_gntref);
    CHECK_EQ(unmap(0, 1, 0), GNTST_bad_handle);
    CHECK_EQ(map(0, 1, HOST_MAP), 0);
    CHECK_EQ(unmap(1, 1, 0), GNTST_bad_handle);
    CHECK_EQ(unmap(HANDLES_PER_FRAME, 1, 0), GNTST_bad_handle);
    CHECK_EQ(unmap(~0U, 1, 0), GNTST_bad_handle);
    CHECK_EQ(call(mapper, GNTTABOP_copy, NULL, 1), -XEN_EFAULT);
}

TEST(flags_pins_and_references_move_together)
{
    start();

    int reader = map(0, 1, READ_ONLY_MAP);

    CHECK_EQ(in_use_flags(0), GTF_reading);

    int writer = map(0, 2, HOST_MAP);

    CHECK_EQ(in_use_flags(0), GTF_reading | GTF_writing);
    CHECK(references(granted) == 2 && frame_of(granted)->type_count == 1);
    CHECK_EQ(unmap(writer, 2, 0), GNTST_okay);
    CHECK_EQ(in_use_flags(0), GTF_reading);
    CHECK(history_of(granted)->dirty);
    CHECK_EQ(unmap(reader, 1, 0), GNTST_okay);
    check_nothing_is_held();
}

TEST(a_live_update_keeps_each_kind_of_pin)
{
    start();

    int reader = map(0, 1, READ_ONLY_MAP), writer = map(0, 2, HOST_MAP);
    struct hold hold = { .owner = &world.guests[granter->id],
                         .mfn = granted,
                         .mapper = &world.guests[mapper->id] };

    note_hold(hold);
    hold.type = TYPE_WRITABLE;
    note_hold(hold);
    world_update();
    CHECK_EQ(world.updates, 1);
    mapper = hold.mapper->domain;
    granter = hold.owner->domain;
    world_enter(mapper->vcpus[0]);

    CHECK_EQ(unmap(reader, 1, 0), GNTST_okay);
    CHECK_EQ(in_use_flags(0), GTF_reading | GTF_writing);
    CHECK_EQ(unmap(writer, 2, 0), GNTST_okay);
    check_nothing_is_held();
}

TEST(writable_mappings_are_dirty_in_the_last_round)
{
    start();
    CHECK(map(0, 1, READ_ONLY_MAP) >= 0);
    grants_mark_writable_dirty(granter);
    CHECK(!history_of(granted)->dirty);
    CHECK(map(0, 2, HOST_MAP) >= 0);
    grants_mark_writable_dirty(granter);
    CHECK(history_of(granted)->dirty);
}

TEST(failed_map_changes_nothing)
{
    start();
    CHECK_EQ(map(0, PAGES, HOST_MAP), GNTST_general_error);
    CHECK_EQ(map(0, 1, 0), GNTST_bad_gntref);
    CHECK_EQ(map(1, 1, HOST_MAP), GNTST_general_error);
    CHECK_EQ(map(2, 1, READ_ONLY_MAP), GNTST_general_error);
    table[0].frame = mfn_number(page_table);
    CHECK_EQ(map(0, 1, HOST_MAP), GNTST_general_error);
    table[0].frame = mfn_number(mappers_own);
    CHECK_EQ(map(0, 1, READ_ONLY_MAP), GNTST_bad_page);
    table[1].domid = 0;
    CHECK_EQ(map(1, 1, READ_ONLY_MAP), GNTST_general_error);
    CHECK_EQ(pte_of(1), 0);
    check_nothing_is_held();
}

static int successes;
static pthread_barrier_t both_ready;

static void unmap_on_two_cpus(unsigned int cpu)
{
    if (cpu >= GUEST_VCPUS)
        return;
    pthread_barrier_wait(&both_ready);
    if (unmap(0, 1, 0) == GNTST_okay)
        __atomic_add_fetch(&successes, 1, __ATOMIC_SEQ_CST);
}

TEST(racing_unmaps_release_once)
{
    start();
    pthread_barrier_init(&both_ready, NULL, GUEST_VCPUS);
    for_each_vcpu (v, mapper)
        world_run(v, v->id);
    for (int round = 1; round <= 200; round++) {
        cpu_enter(0);
        CHECK_EQ(map(0, 1, HOST_MAP), 0);
        machine_run_in_threads(unmap_on_two_cpus);
        CHECK_EQ(successes, round);
        check_nothing_is_held();
    }
}

TEST(handle_named_twice_in_a_batch_is_released_once)
{
    struct gnttab_unmap_grant_ref ops[2] = { { .host_addr = address_of(1) },
                                             { .host_addr = address_of(2) } };

    start();
    CHECK_EQ(map(0, 1, HOST_MAP), 0);
    CHECK_EQ(map(0, 2, HOST_MAP), 1);
    CHECK_EQ(call(mapper, GNTTABOP_unmap_grant_ref, ops, 2), 0);
    CHECK(ops[0].status == GNTST_okay && ops[1].status == GNTST_bad_handle);
    CHECK_EQ(references(granted), 1);
}

TEST(unmap_of_another_entry_keeps_the_reference)
{
    start();
    CHECK_EQ(map(0, 1, HOST_MAP), 0);
    CHECK_EQ(map(0, 2, READ_ONLY_MAP), 1);
    CHECK_EQ(map(1, 3, READ_ONLY_MAP), 2);
    CHECK_EQ(unmap(0, 2, 0), GNTST_general_error);
    CHECK_EQ(unmap(1, 3, 0), GNTST_general_error);
    CHECK_EQ(unmap(0, 1, 9 * PAGE_SIZE), GNTST_bad_dev_addr);
    CHECK_EQ(references(granted), 2);
}

TEST(device_half_of_a_mapping_holds_the_pin_too)
{
    start();
    CHECK_EQ(map(0, 1, HOST_MAP | GNTMAP_device_map), 0);
    CHECK_EQ(unmap(0, 1, 0), GNTST_okay);
    CHECK_EQ(references(granted), 1);
    CHECK_EQ(unmap(0, 0, mfn_to_paddr(granted)), GNTST_okay);
    check_nothing_is_held();
}

TEST(batch_flushes_once_an_entry_and_restarts_where_it_stopped)
{
    static struct gnttab_unmap_grant_ref ops[512];

    start();
    for (unsigned int i = 0; i < ARRAY_SIZE(ops); i++)
        ops[i] =
            (struct gnttab_unmap_grant_ref){ address_of(i + 1), 0, map(0, i + 1, HOST_MAP), 1 };
    CHECK_EQ(call(mapper, GNTTABOP_unmap_grant_ref, ops, ARRAY_SIZE(ops)), 0);
    CHECK(restarts > 0);
    CHECK_EQ(flushes, restarts + 1);
    for (unsigned int i = 0; i < ARRAY_SIZE(ops); i++)
        CHECK_EQ(ops[i].status, GNTST_okay);
    check_nothing_is_held();
}

TEST(pinned_grant_ignores_what_the_granter_writes)
{
    start();
    CHECK_EQ(map(1, 1, READ_ONLY_MAP), 0);
    table[1] = (struct grant_entry_v1){ GTF_permit_access, mapper->id, mfn_number(granted) };
    CHECK_EQ(map(1, 2, HOST_MAP), GNTST_general_error);
    CHECK_EQ(map(1, 2, READ_ONLY_MAP), 1);
    CHECK(mfn_equal(pte_mfn(pte_of(2)), granted_read_only));
    CHECK(unmap(0, 1, 0) == GNTST_okay && unmap(1, 2, 0) == GNTST_okay);
    check_nothing_is_held();
}

static struct gnttab_copy copy_to_grant(grant_ref_t ref, uint16_t offset, uint16_t length)
{
    return (
        struct gnttab_copy){ .source = { .u.gmfn = mfn_number(mappers_own), .domid = DOMID_SELF },
                             .dest = { .u.ref = ref, .domid = granter->id, .offset = offset },
                             .len = length,
                             .flags = GNTCOPY_dest_gref };
}

TEST(copy_stays_inside_frames_that_the_caller_may_use)
{
    start();

    struct gnttab_copy ops[] = {
        copy_to_grant(0, PAGE_SIZE - 3, 3),
        copy_to_grant(0, PAGE_SIZE - 3, 4),
        copy_to_grant(0, 0xffff, 1),
        copy_to_grant(1, 0, 1),
        copy_to_grant(0, 0, 1),
        copy_to_grant(0, 0, 1),
        copy_to_grant(0, PAGE_SIZE, 0),
        copy_to_grant(0, 8, 1),
    };
    const int expected[] = { GNTST_okay,
                             GNTST_bad_copy_arg,
                             GNTST_bad_copy_arg,
                             GNTST_general_error,
                             GNTST_permission_denied,
                             GNTST_bad_page,
                             GNTST_okay,
                             GNTST_okay };
    const char *bytes = mfn_to_virt(granted);

    memset(mfn_to_virt(mappers_own), 'x', PAGE_SIZE);
    ops[4].source.domid = granter->id;
    ops[5].source.u.gmfn = mfn_number(granted_read_only);
    CHECK_EQ(call(mapper, GNTTABOP_copy, ops, ARRAY_SIZE(ops)), 0);
    for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
        CHECK_EQ(ops[i].status, expected[i]);
    CHECK_EQ(memcmp(&bytes[PAGE_SIZE - 4], "\0xxx", 4), 0);
    CHECK(bytes[0] == 0 && bytes[8] == 'x' && *(char *)mfn_to_virt(granted_read_only) == 0);
    CHECK(history_of(granted)->dirty && !history_of(mappers_own)->dirty);
    check_nothing_is_held();
}

TEST(copy_marks_the_callers_own_frame_and_shuns_a_poisoned_one)
{
    start();

    struct gnttab_copy op = {
        .source = { .u.ref = 0, .domid = granter->id },
        .dest = { .u.gmfn = mfn_number(mappers_own), .domid = DOMID_SELF },
        .len = 8,
        .flags = GNTCOPY_source_gref,
    };

    CHECK_EQ(arch_frame_get(mapper, mappers_own, true), 0);
    history_of(mappers_own)->dirty = false;
    CHECK_EQ(call(mapper, GNTTABOP_copy, &op, 1), 0);
    CHECK_EQ(op.status, GNTST_okay);
    CHECK(history_of(mappers_own)->dirty);

    mm_poison_frame(mapper, mappers_own);
    CHECK_EQ(call(mapper, GNTTABOP_copy, &op, 1), 0);
    CHECK_EQ(op.status, GNTST_bad_page);
}

TEST(the_last_unpin_of_a_frame_that_was_given_back_frees_it)
{
    mfn_t mfn;

    start();
    CHECK_EQ(grant_pin(granter, 0, mapper->id, true, &mfn), GNTST_okay);

    struct mm_locked mm = mm_lock(granter);

    CHECK_EQ(mm_give_back(mm, mfn, 0), 0);
    mm_unlock(mm);
    grant_unpin(granter, 0, true);
    CHECK_EQ(frame_of(mfn)->owner, FRAME_OWNER_HEAP);
}

TEST(granted_frame_outlives_its_granter)
{
    start();
    CHECK_EQ(map(0, 1, HOST_MAP), 0);
    granter->dying = true;
    CHECK_EQ(grants_release(granter), 0);
    CHECK_EQ(frame_of(virt_to_mfn(table))->owner, FRAME_OWNER_HEAP);
    CHECK(references(granted) == 1 && granter->references == granters_own_references + 1);
    CHECK_EQ(map(0, 2, HOST_MAP), GNTST_bad_domain);

    memset(table, 0xff, PAGE_SIZE); /* it has a new owner */
    CHECK_EQ(unmap(0, 1, 0), GNTST_okay);
    CHECK(references(granted) == 0 && granter->references == granters_own_references);
    CHECK_EQ(table[0].flags, 0xffff);
}

TEST(a_full_table_and_a_refused_grant_name_their_cause)
{
    mfn_t mfn;

    start();
    CHECK(map(1, 1, HOST_MAP) < 0 && logged("d2: grant 1 refused to d1: it is read-only"));
    CHECK(map(2, 1, HOST_MAP) < 0 && logged("it permits no access"));
    CHECK(map(GRANTS_PER_FRAME, 1, HOST_MAP) < 0 && logged("beyond the grant table"));
    table[0].domid = 7;
    CHECK(map(0, 1, HOST_MAP) < 0 && logged("it is for another domain"));

    CHECK(!logged("max_grant_frames"));
    CHECK_EQ(grants_get_frame(granter, 1, &mfn), 0);
    CHECK(logged("d2: its grant table has reached its limit of 2 frames (max_grant_frames)"));
    CHECK_EQ(grants_get_frame(granter, 2, &mfn), -XEN_EINVAL);
    CHECK(logged("grant frame 2 refused"));
}

static const char *awaited_refusal;
static unsigned int unlocks_before_refusal;

WRAP(void, spin_unlock, struct spinlock *lock)
{
    if (awaited_refusal && lock == &granter->grants->lock) {
        CHECK(!logged(awaited_refusal));
        unlocks_before_refusal++;
    }
    real_spin_unlock(lock);
}

TEST(a_refusal_is_printed_once_the_grant_lock_is_free)
{
    start();
    awaited_refusal = "grant 1 refused";
    CHECK_EQ(map(1, 1, HOST_MAP), GNTST_general_error);
    CHECK(unlocks_before_refusal && logged(awaited_refusal));
}

TEST(handles_are_capped_and_all_go_with_their_domain)
{
    world_start();

    unsigned long free_frames = heap_free_frames();

    start();
    for (unsigned int i = 0; i < 2 * HANDLES_PER_FRAME; i++)
        CHECK_EQ(map(0, i + 1, HOST_MAP), i);
    CHECK_EQ(map(1, PAGES - 1, READ_ONLY_MAP), GNTST_no_space);
    CHECK(logged("all its 2 maptrack frames (max_maptrack_frames) are full"));
    CHECK_EQ(pte_of(PAGES - 1), 0);

    mapper->dying = true;
    this_entry()->work_left = 0;
    CHECK_EQ(grants_release(mapper), -XEN_ERESTART);
    CHECK_EQ(grants_release(mapper), 0);
    check_nothing_is_held();
    world_destroy_guest(&world.guests[mapper->id]);
    world_destroy_guest(&world.guests[granter->id]);
    CHECK_EQ(heap_free_frames(), free_frames);
}

TEST(table_is_capped_and_stays_at_version_1)
{
    xen_pfn_t list[3] = { 0 };
    struct gnttab_setup_table setup = { .dom = DOMID_SELF, .nr_frames = 3, .frame_list.p = list };
    struct gnttab_query_size size = { .dom = DOMID_SELF };
    struct gnttab_set_version version = { 2 };

    start();
    CHECK(call(granter, GNTTABOP_setup_table, &setup, 1) == 0 && setup.status < 0);
    setup.nr_frames = 2;
    CHECK(call(granter, GNTTABOP_setup_table, &setup, 1) == 0 && setup.status == GNTST_okay);
    CHECK(list[0] == mfn_number(virt_to_mfn(table)) && list[1] && !list[2]);
    CHECK_EQ(call(granter, GNTTABOP_query_size, &size, 1), 0);
    CHECK(size.nr_frames == 2 && size.max_nr_frames == 2);

    setup.dom = granter->id;
    CHECK_EQ(call(mapper, GNTTABOP_setup_table, &setup, 1), 0);
    CHECK_EQ(setup.status, GNTST_permission_denied);
    CHECK(call(granter, GNTTABOP_set_version, &version, 1) == -XEN_ENOSYS && version.version == 1);
    CHECK_EQ(call(granter, GNTTABOP_transfer, &setup, 1), -XEN_ENOSYS);
    CHECK_EQ(grants_max_frames(start_with_limits(0, -1, -1)->domain), 64);
}
