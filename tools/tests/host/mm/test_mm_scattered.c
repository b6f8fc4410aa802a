/* A host whose free frames are all single, or all claimed. */
#include <stdlib.h>
#include <string.h>

#include "common/event/port.h"
#include "common/grant/grant_state.h"
#include "common/lifecycle/lifecycle.h"
#include "common/mem/claims.h"
#include "mm/world.h"

static void scatter_free_memory(void)
{
    static mfn_t taken[WORLD_FRAMES];
    unsigned int count = 0;

    while (heap_free_frames())
        taken[count++] = heap_alloc_unscrubbed(0);
    while (count--) {
        if (mfn_number(taken[count]) % 2)
            heap_free(taken[count], 0);
    }
    CHECK(mfn_is_invalid(heap_alloc(1, ANY_ADDRESS)));
    world_enter_anywhere();
}

static void claim_all_but(struct vcpu *v, unsigned long spare)
{
    struct mm_locked mm = mm_lock(v->domain);

    v->domain->max_pages = WORLD_FRAMES;
    CHECK_EQ(mm_claim(mm, v->domain->pages + heap_free_frames() - spare), 0);
    mm_unlock(mm);
    world_enter_anywhere();
}

static int start_tracking(struct domain *d)
{
    struct xen_domctl_shadow_op op = { .op = XEN_DOMCTL_SHADOW_OP_ENABLE_LOGDIRTY };

    return mm_dirty_log_op(d, &op);
}

static long new_port(struct vcpu *v)
{
    struct evtchn_alloc_unbound op = { .dom = DOMID_SELF, .remote_dom = DOMID_SELF };
    unsigned long args[HYPERCALL_ARGS] = { EVTCHNOP_alloc_unbound, (unsigned long)&op };

    machine.shares_test_memory = true;
    world_enter(v);

    long error = do_event_channel_op(v, args);

    return error ? error : op.port;
}

TEST(an_object_may_not_be_longer_than_a_page)
{
    world_start();
    object_free(object_alloc(PAGE_SIZE));
    if (DEBUG_BUILD) /* the build for coverage has no assertions */
        CHECK(PANICS(object_alloc(PAGE_SIZE + 1)));
}

TEST(a_paged_array_keeps_its_elements_apart_and_gives_all_back)
{
    struct odd_size {
        uint32_t words[3];
    };
    PAGED_ARRAY(struct odd_size, 1000) array = { 0 };

    world_start();
    scatter_free_memory();

    unsigned long free = heap_free_frames();

    for (unsigned int count = 1; count <= 1000; count += 85) {
        for (long attempt = 0; machine.allocations_left = attempt, !paged_alloc(array, count);
             attempt++)
            CHECK(!paged_exists(array) && heap_free_frames() == free);
        for (unsigned int i = 0; i < count; i++)
            paged_at(array, i) = (struct odd_size){ { i, i, i } };
        for (unsigned int i = 0; i < count; i++)
            CHECK(paged_at(array, i).words[0] == i && paged_at(array, i).words[2] == i);
        paged_free(array);
        CHECK_EQ(heap_free_frames(), free);
    }
}

TEST(tracking_starts_in_single_frames_and_in_steps)
{
    struct vcpu *v = start_vcpu(1);
    const unsigned long last = GIB(1) / PAGE_SIZE;
    const struct log_dirty *log = &v->domain->mm->log_dirty;
    mfn_t page = new_frame(v);
    unsigned int restarts = 0;
    int result;

    v->domain->max_pages = last;
    m2p_write(page, as_pfn(last));
    scatter_free_memory();
    for (machine.work_budget = 1;
         world_enter_anywhere(), (result = start_tracking(v->domain)) == -XEN_ERESTART;)
        CHECK(++restarts < 100);
    CHECK(result == 0 && restarts > 0);

    arch_mark_dirty(v->domain, page);
    CHECK_EQ(paged_at(log->mark_pages, last / MARKS_PER_PAGE)[0], 1);
    CHECK_EQ(paged_at(log->mark_pages, 0)[0], 0);
}

TEST(a_guest_with_the_highest_limits_lives_in_single_frames)
{
    world.config.max_grant_frames = FRAMES_LIMIT;
    world.config.max_maptrack_frames = HANDLE_FRAMES_LIMIT;

    struct vcpu *v = start_vcpu(0);
    struct domain *d;
    mfn_t mfn;

    scatter_free_memory();
    CHECK_EQ(domain_create(1, &world.config, &d), 0);
    CHECK_EQ(grants_get_frame(d, 20, &mfn), 0);
    CHECK_EQ(domain_destroy(d), 0);
    domains_free_dead();
    CHECK(grant_map(v, guest_of(v), new_frame(v), true,
                    mfn_to_paddr(first_l1(v)) + SPARE_INDEX * sizeof(pte_t)));
}

TEST(a_guest_with_the_most_vcpus_gets_fifo_queues_and_many_ports_in_single_frames)
{
    const unsigned int first_part = PAGE_SIZE * 8;
    struct domain *d;

    machine.frames = 16 * WORLD_FRAMES;
    machine_boot(1);
    world.config.max_vcpus = MAX_VCPUS;

    unsigned long count = heap_free_frames();
    mfn_t *taken = calloc(count, sizeof(*taken));

    for (unsigned long i = 0; i < count; i++)
        taken[i] = heap_alloc_unscrubbed(0);
    for (unsigned long i = 0; i < count; i++) {
        if (mfn_number(taken[i]) % 2)
            heap_free(taken[i], 0);
    }
    free(taken);
    CHECK_EQ(domain_create(1, &world.config, &d), 0);

    struct mm_locked mm = mm_lock(d);

    d->max_pages = 1;

    struct evtchn_init_control control = {
        .control_gfn = mfn_number(mm_populate(mm, 0, ANY_ADDRESS, as_pfn(0))), .vcpu = MAX_VCPUS - 1
    };
    struct evtchn_alloc_unbound unbound = { .dom = DOMID_SELF, .remote_dom = DOMID_SELF };

    mm_unlock(mm);
    machine.shares_test_memory = true;
    CHECK_EQ(do_event_channel_op(
                 d->vcpus[0],
                 (unsigned long[HYPERCALL_ARGS]){ EVTCHNOP_init_control, (unsigned long)&control }),
             0);
    for (unsigned int port = 1; port < first_part + 2; port++) {
        CHECK_EQ(do_event_channel_op(d->vcpus[0],
                                     (unsigned long[HYPERCALL_ARGS]){ EVTCHNOP_alloc_unbound,
                                                                      (unsigned long)&unbound }),
                 0);
        CHECK_EQ(unbound.port, port);
    }
    do
        cpu_enter(0);
    while (events_close_all(d) == -XEN_ERESTART);
    CHECK_EQ(d->events->ports_in_use, 0);
}

TEST(the_longest_memory_map_is_kept_in_single_frames)
{
    static struct e820_entry given[E820_MAX], shown[E820_MAX];
    struct vcpu *control = start_vcpu(0), *v = start_vcpu(1);
    struct xen_foreign_memory_map set = { 1, { .nr_entries = E820_MAX, .buffer.p = given } };
    struct xen_memory_map get = { .nr_entries = E820_MAX, .buffer.p = shown };

    for (unsigned int i = 0; i < E820_MAX; i++)
        given[i].start = i;
    scatter_free_memory();
    machine.shares_test_memory = true;
    CHECK_EQ(hypercall(control, do_memory_op, XENMEM_set_memory_map, (unsigned long)&set, 0, 0), 0);
    CHECK_EQ(hypercall(v, do_memory_op, XENMEM_memory_map, (unsigned long)&get, 0, 0), 0);
    CHECK(!memcmp(given, shown, sizeof(given)));
}

TEST(a_grant_table_does_not_grow_into_a_claim)
{
    struct vcpu *greedy = start_vcpu(1);
    mfn_t mfn;

    claim_all_but(start_vcpu(2), 8);
    CHECK_EQ(grants_get_frame(greedy->domain, 63, &mfn), -XEN_ENOMEM);
    CHECK_EQ(greedy->domain->grants->frame_count, 2);
    CHECK(heap_free_frames() >= promised_frames());
}

TEST(nothing_else_that_the_hypervisor_keeps_for_a_guest_grows_into_a_claim)
{
    struct vcpu *greedy = start_vcpu(1);
    struct domain *d;

    claim_all_but(start_vcpu(2), 0);
    CHECK(mfn_is_invalid(arch_frame_alloc_shared(greedy->domain)));
    CHECK_EQ(start_tracking(greedy->domain), -XEN_ENOMEM);
    CHECK_EQ(domain_create(3, &world.config, &d), -XEN_ENOMEM);
    CHECK_EQ(new_port(greedy), -XEN_ENOMEM);
    CHECK(heap_free_frames() >= promised_frames());
}
