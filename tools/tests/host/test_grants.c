/* Grant tables, on frames and page-table entries that count every reference and flush. */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "common/console/console.h"
#include "common/domain/hypercall.h"
#include "common/grant/grant_state.h"
#include "common/mem/heap.h"
#include "common/port/guest_copy.h"
#include "common/port/guest_frames.h"
#include "common/work.h"
#include "test.h"

#define FRAMES      32
#define ENTRIES     600
#define GRANTED     1 /* a frame of the granter, as are the next two */
#define PAGE_TABLE  3 /* cannot be made writable */
#define MAPPERS_OWN 4
#define HOST_MAP    GNTMAP_host_map
#define READ_ONLY   (GNTMAP_host_map | GNTMAP_readonly)

#define ADD(place, amount) __atomic_add_fetch(&(place), amount, __ATOMIC_SEQ_CST)

static char memory[FRAMES][PAGE_SIZE] PAGE_ALIGNED;
char *direct_map = (char *)memory;

static struct {
    int references, writable_references, stale_mappings;
    bool dirty;
} frames[FRAMES];

/* The mapper's page-table entries. Host address n is entry n. */
static struct {
    unsigned long frame;
    bool read_only;
} entries[ENTRIES];

static struct domain domains[3] = { { .id = 0 }, { .id = 1 }, { .id = 2 } };
static struct domain *const mapper = &domains[1], *const granter = &domains[2];
static struct grant_entry_v1 *table;
static int flushes, live_objects, restarts;
static _Thread_local int work_left;

void spin_init(struct spinlock *lock, UNUSED enum lock_rank rank, UNUSED unsigned int key)
{
    lock->next_ticket = 0;
}

void spin_lock(struct spinlock *lock)
{
    while (__atomic_exchange_n(&lock->next_ticket, 1, __ATOMIC_ACQUIRE))
        sched_yield();
}

void spin_unlock(struct spinlock *lock)
{
    STORE_RELEASE(lock->next_ticket, 0);
}

void *object_alloc(size_t size)
{
    ADD(live_objects, 1);
    return calloc(1, size);
}

void object_free(void *object)
{
    if (object)
        ADD(live_objects, -1);
    free(object);
}

void *page_alloc(void)
{
    return object_alloc(PAGE_SIZE);
}

void page_free(void *page)
{
    object_free(page);
}

void log_guest(UNUSED const struct domain *d, UNUSED const char *pattern, ...)
{
}

void domain_hold(struct domain *d)
{
    ADD(d->references, 1);
}

void domain_put(struct domain *d)
{
    CHECK((int)ADD(d->references, -1) >= 0);
}

struct domain *domain_get(domid_t id)
{
    if (id >= ARRAY_SIZE(domains))
        return NULL;
    domain_hold(&domains[id]);
    return &domains[id];
}

int domain_get_target(struct domain *caller, domid_t id, struct domain **target)
{
    if (id != DOMID_SELF)
        return -XEN_EPERM;
    *target = domain_get(caller->id);
    return 0;
}

int copy_from_guest(void *to, gva_t from, size_t size)
{
    return !gva_is_null(from) && memcpy(to, (const void *)gva_value(from), size) ? 0 : -XEN_EFAULT;
}

int copy_to_guest(gva_t to, const void *from, size_t size)
{
    return !gva_is_null(to) && memcpy((void *)gva_value(to), from, size) ? 0 : -XEN_EFAULT;
}

void work_spend(unsigned int cycles)
{
    work_left -= (int)cycles;
}

bool work_exhausted(void)
{
    return work_left <= 0;
}

int arch_frame_get(struct domain *d, mfn_t mfn, bool writable)
{
    unsigned long frame = mfn_number(mfn);
    bool owned = d == granter ? frame >= GRANTED && frame <= PAGE_TABLE : frame == MAPPERS_OWN;

    if (!owned || (writable && frame == PAGE_TABLE))
        return -XEN_EINVAL;
    ADD(frames[mfn_number(mfn)].references, 1);
    ADD(frames[mfn_number(mfn)].writable_references, writable);
    return 0;
}

void arch_frame_put(UNUSED struct domain *d, mfn_t mfn, bool writable)
{
    /* A TLB may keep a cleared entry until the flush, so each such entry needs a reference. */
    CHECK(ADD(frames[mfn_number(mfn)].references, -1) >=
          READ_ONCE(frames[mfn_number(mfn)].stale_mappings));
    CHECK(ADD(frames[mfn_number(mfn)].writable_references, -writable) >= 0);
    if (writable)
        WRITE_ONCE(frames[mfn_number(mfn)].dirty, true);
}

mfn_t arch_frame_alloc_shared(UNUSED struct domain *d)
{
    static unsigned long next = MAPPERS_OWN + 1;

    frames[next].references = frames[next].writable_references = 1;
    return as_mfn(next++);
}

void arch_mark_dirty(UNUSED struct domain *d, mfn_t mfn)
{
    frames[mfn_number(mfn)].dirty = true;
}

int arch_grant_map(UNUSED struct vcpu *v, uint64_t host_address, unsigned int flags, mfn_t mfn)
{
    if (host_address >= ENTRIES)
        return GNTST_general_error;
    entries[host_address].frame = mfn_number(mfn);
    entries[host_address].read_only = flags & GNTMAP_readonly;
    return GNTST_okay;
}

int arch_grant_unmap(UNUSED struct vcpu *v, uint64_t host_address, unsigned int flags, mfn_t mfn)
{
    if (host_address >= ENTRIES || entries[host_address].frame != mfn_number(mfn) ||
        entries[host_address].read_only != !!(flags & GNTMAP_readonly))
        return GNTST_general_error;
    entries[host_address].frame = 0;
    ADD(frames[mfn_number(mfn)].stale_mappings, 1);
    return GNTST_okay;
}

void arch_flush_domain(struct domain *d)
{
    CHECK_EQ(d, mapper);
    ADD(flushes, 1);
    for (size_t i = 0; i < FRAMES; i++)
        WRITE_ONCE(frames[i].stale_mappings, 0);
}

static long call(struct domain *d, unsigned int command, void *list, unsigned int count)
{
    struct vcpu v = { .domain = d };
    unsigned long args[HYPERCALL_ARGS] = { command, (unsigned long)list, count };

    for (;; restarts++) {
        work_left = WORK_BUDGET;

        long result = do_grant_table_op(&v, args);

        if (result != -XEN_ERESTART)
            return result;
    }
}

/* Grant 0 is writable and grant 1 read-only. The mapper has room for 512 handles. */
static void start(void)
{
    mfn_t mfn;

    CHECK_EQ(grants_init(&domains[0], -1, -1), 0);
    CHECK_EQ(grants_init(mapper, 2, 2), 0);
    CHECK_EQ(grants_init(granter, 2, 0), 0);
    CHECK_EQ(grants_get_frame(granter, 0, &mfn), 0);
    table = mfn_to_virt(mfn);
    table[0] = (struct grant_entry_v1){ GTF_permit_access, mapper->id, GRANTED };
    table[1] = (struct grant_entry_v1){ GTF_permit_access | GTF_readonly, mapper->id, GRANTED + 1 };
}

/* Gives the handle, or the negative status. */
static int map(grant_ref_t ref, uint64_t address, uint32_t flags)
{
    struct gnttab_map_grant_ref op = {
        .host_addr = address, .flags = flags, .ref = ref, .dom = granter->id, .status = 1
    };

    CHECK_EQ(call(mapper, GNTTABOP_map_grant_ref, &op, 1), 0);
    CHECK(op.status <= 0);
    return op.status ? op.status : (int)op.handle;
}

static int unmap(grant_handle_t handle, uint64_t address, uint64_t bus_address)
{
    struct gnttab_unmap_grant_ref op = { address, bus_address, handle, 1 };

    CHECK_EQ(call(mapper, GNTTABOP_unmap_grant_ref, &op, 1), 0);
    return op.status;
}

static int in_use_flags(grant_ref_t ref)
{
    return table[ref].flags & (GTF_reading | GTF_writing);
}

static void check_nothing_is_held(void)
{
    for (size_t i = 0; i <= MAPPERS_OWN; i++)
        CHECK_EQ(frames[i].references, 0);
    CHECK_EQ(in_use_flags(0) | in_use_flags(1), 0);
    CHECK_EQ(granter->references, 0);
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

    int reader = map(0, 1, READ_ONLY);

    CHECK_EQ(in_use_flags(0), GTF_reading);

    int writer = map(0, 2, HOST_MAP);

    CHECK_EQ(in_use_flags(0), GTF_reading | GTF_writing);
    CHECK(frames[GRANTED].references == 2 && frames[GRANTED].writable_references == 1);
    CHECK_EQ(unmap(writer, 2, 0), GNTST_okay);
    CHECK_EQ(in_use_flags(0), GTF_reading);
    CHECK(frames[GRANTED].dirty);
    CHECK_EQ(unmap(reader, 1, 0), GNTST_okay);
    check_nothing_is_held();
}

TEST(writable_mappings_are_dirty_in_the_last_round)
{
    start();
    CHECK(map(0, 1, READ_ONLY) >= 0);
    grants_mark_writable_dirty(granter);
    CHECK(!frames[GRANTED].dirty);
    CHECK(map(0, 2, HOST_MAP) >= 0);
    grants_mark_writable_dirty(granter);
    CHECK(frames[GRANTED].dirty);
}

TEST(failed_map_changes_nothing)
{
    start();
    CHECK_EQ(map(0, ENTRIES, HOST_MAP), GNTST_general_error);
    CHECK_EQ(map(0, 1, 0), GNTST_bad_gntref);
    CHECK_EQ(map(1, 1, HOST_MAP), GNTST_general_error);
    CHECK_EQ(map(2, 1, READ_ONLY), GNTST_general_error);
    table[0].frame = PAGE_TABLE;
    CHECK_EQ(map(0, 1, HOST_MAP), GNTST_general_error);
    table[0].frame = MAPPERS_OWN;
    CHECK_EQ(map(0, 1, READ_ONLY), GNTST_bad_page);
    table[1].domid = 0;
    CHECK_EQ(map(1, 1, READ_ONLY), GNTST_general_error);
    CHECK_EQ(entries[1].frame, 0);
    check_nothing_is_held();
}

static int successes;
static pthread_barrier_t both_ready;

static void *unmap_handle_0(UNUSED void *unused)
{
    pthread_barrier_wait(&both_ready);
    if (unmap(0, 1, 0) == GNTST_okay)
        ADD(successes, 1);
    return NULL;
}

TEST(racing_unmaps_release_once)
{
    start();
    pthread_barrier_init(&both_ready, NULL, 2);
    for (int round = 1; round <= 200; round++) {
        pthread_t other;

        CHECK_EQ(map(0, 1, HOST_MAP), 0);
        pthread_create(&other, NULL, unmap_handle_0, NULL);
        unmap_handle_0(NULL);
        pthread_join(other, NULL);
        CHECK_EQ(successes, round);
        check_nothing_is_held();
    }
}

TEST(handle_named_twice_in_a_batch_is_released_once)
{
    struct gnttab_unmap_grant_ref ops[2] = { { .host_addr = 1 }, { .host_addr = 2 } };

    start();
    CHECK_EQ(map(0, 1, HOST_MAP), 0);
    CHECK_EQ(map(0, 2, HOST_MAP), 1);
    CHECK_EQ(call(mapper, GNTTABOP_unmap_grant_ref, ops, 2), 0);
    CHECK(ops[0].status == GNTST_okay && ops[1].status == GNTST_bad_handle);
    CHECK_EQ(frames[GRANTED].references, 1);
}

TEST(unmap_of_another_entry_keeps_the_reference)
{
    start();
    CHECK_EQ(map(0, 1, HOST_MAP), 0);
    CHECK_EQ(map(0, 2, READ_ONLY), 1);
    CHECK_EQ(map(1, 3, READ_ONLY), 2);
    CHECK_EQ(unmap(0, 2, 0), GNTST_general_error);
    CHECK_EQ(unmap(1, 3, 0), GNTST_general_error);
    CHECK_EQ(unmap(0, 1, 9 * PAGE_SIZE), GNTST_bad_dev_addr);
    CHECK_EQ(frames[GRANTED].references, 2);
}

TEST(device_half_of_a_mapping_holds_the_pin_too)
{
    start();
    CHECK_EQ(map(0, 1, HOST_MAP | GNTMAP_device_map), 0);
    CHECK_EQ(unmap(0, 1, 0), GNTST_okay);
    CHECK_EQ(frames[GRANTED].references, 1);
    CHECK_EQ(unmap(0, 0, GRANTED * PAGE_SIZE), GNTST_okay);
    check_nothing_is_held();
}

TEST(batch_flushes_once_an_entry_and_restarts_where_it_stopped)
{
    static struct gnttab_unmap_grant_ref ops[512];

    start();
    for (unsigned int i = 0; i < ARRAY_SIZE(ops); i++)
        ops[i] = (struct gnttab_unmap_grant_ref){ i + 1, 0, map(0, i + 1, HOST_MAP), 1 };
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
    CHECK_EQ(map(1, 1, READ_ONLY), 0);
    table[1] = (struct grant_entry_v1){ GTF_permit_access, mapper->id, GRANTED };
    CHECK_EQ(map(1, 2, HOST_MAP), GNTST_general_error);
    CHECK_EQ(map(1, 2, READ_ONLY), 1);
    CHECK_EQ(entries[2].frame, GRANTED + 1);
    CHECK(unmap(0, 1, 0) == GNTST_okay && unmap(1, 2, 0) == GNTST_okay);
    check_nothing_is_held();
}

static struct gnttab_copy copy_to_grant(grant_ref_t ref, uint16_t offset, uint16_t length)
{
    return (struct gnttab_copy){ .source = { .u.gmfn = MAPPERS_OWN, .domid = DOMID_SELF },
                                 .dest = { .u.ref = ref, .domid = granter->id, .offset = offset },
                                 .len = length,
                                 .flags = GNTCOPY_dest_gref };
}

TEST(copy_stays_inside_frames_that_the_caller_may_use)
{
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

    start();
    memset(memory[MAPPERS_OWN], 'x', PAGE_SIZE);
    ops[4].source.domid = granter->id;
    ops[5].source.u.gmfn = GRANTED + 1;
    CHECK_EQ(call(mapper, GNTTABOP_copy, ops, ARRAY_SIZE(ops)), 0);
    for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
        CHECK_EQ(ops[i].status, expected[i]);
    CHECK_EQ(memcmp(&memory[GRANTED][PAGE_SIZE - 4], "\0xxx", 4), 0);
    CHECK(memory[GRANTED][0] == 0 && memory[GRANTED][8] == 'x' && memory[GRANTED + 1][0] == 0);
    CHECK(frames[GRANTED].dirty && !frames[MAPPERS_OWN].dirty);
    check_nothing_is_held();
}

TEST(granted_frame_outlives_its_granter)
{
    start();
    CHECK_EQ(map(0, 1, HOST_MAP), 0);
    granter->dying = true;
    CHECK_EQ(grants_release(granter), 0);
    CHECK_EQ(frames[mfn_number(virt_to_mfn(table))].references, 0);
    CHECK(frames[GRANTED].references == 1 && granter->references == 1);
    CHECK_EQ(map(0, 2, HOST_MAP), GNTST_bad_domain);

    memset(table, 0xff, PAGE_SIZE); /* it has a new owner */
    CHECK_EQ(unmap(0, 1, 0), GNTST_okay);
    CHECK(frames[GRANTED].references == 0 && granter->references == 0);
    CHECK_EQ(table[0].flags, 0xffff);
}

TEST(handles_are_capped_and_all_go_with_their_domain)
{
    start();
    for (unsigned int i = 0; i < 2 * HANDLES_PER_FRAME; i++)
        CHECK_EQ(map(0, i + 1, HOST_MAP), i);
    CHECK_EQ(map(1, ENTRIES - 1, READ_ONLY), GNTST_no_space);
    CHECK_EQ(entries[ENTRIES - 1].frame, 0);

    mapper->dying = true;
    work_left = 0;
    CHECK_EQ(grants_release(mapper), -XEN_ERESTART);
    CHECK_EQ(grants_release(mapper), 0);
    check_nothing_is_held();
    for (size_t i = 0; i < ARRAY_SIZE(domains); i++)
        grants_destroy(&domains[i]);
    CHECK_EQ(live_objects, 0);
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
    CHECK_EQ(grants_max_frames(&domains[0]), 64);

    setup.dom = granter->id;
    CHECK_EQ(call(mapper, GNTTABOP_setup_table, &setup, 1), 0);
    CHECK_EQ(setup.status, GNTST_permission_denied);
    CHECK(call(granter, GNTTABOP_set_version, &version, 1) == -XEN_ENOSYS && version.version == 1);
    CHECK_EQ(call(granter, GNTTABOP_transfer, &setup, 1), -XEN_ENOSYS);
}
