/* The most that a host gives out, and the neighbours of a guest that takes all it can. */
#include "test.h"

#define MANY_DOMAINS 1000
#define TURNS        20

static void expect_refusal(struct xen_domctl request)
{
    EXPECT_EQ(domctl(XEN_DOMCTL_createdomain, 0, &request), -XEN_EINVAL);
}

TEST(domain_beyond_a_limit_is_refused, .rows = "B5", .place = IN_DOM0, .xenolith_only = HOSTILE)
{
    struct xen_domctl request = creation_request();

    request.u.createdomain.max_vcpus = MOST_VCPUS + 1;
    expect_refusal(request);
    request = creation_request();
    request.u.createdomain.max_grant_frames = MOST_GRANT_FRAMES + 1;
    expect_refusal(request);
    request = creation_request();
    request.u.createdomain.max_maptrack_frames = MOST_MAPTRACK_FRAMES + 1;
    expect_refusal(request);
}

static void do_nothing(void)
{
}

TEST(guest_runs_beside_a_thousand_domains, .rows = "B6", .place = IN_DOM0, .xenolith_only = HOSTILE)
{
    uint64_t before = settled_free_pages();
    domid_t *ids = alloc_page();

    if (options.brief)
        skip_test("one mode is enough");
    for (unsigned int i = 0; i < MANY_DOMAINS; i++) {
        struct xen_domctl request = creation_request();

        request.u.createdomain.max_vcpus = 1;
        MUST(domctl(XEN_DOMCTL_createdomain, 0, &request));
        ids[i] = request.domain;
    }
    finish_guest(start_guest(do_nothing));
    for (unsigned int i = 0; i < MANY_DOMAINS; i++)
        MUST(domctl(XEN_DOMCTL_destroydomain, ids[i], &(struct xen_domctl){ 0 }));
    AWAIT(free_pages() == before);
}

static void exhaust_quotas(void)
{
    struct evtchn_bind_ipi bind = { 0 };
    struct gnttab_setup_table table = { .dom = DOMID_SELF, .frame_list.p = alloc_page() };

    while (!HYPERCALL(event_channel_op, EVTCHNOP_bind_ipi, &bind))
        continue;
    for (table.nr_frames = 1; table.status == GNTST_okay; table.nr_frames++)
        MUST(HYPERCALL(grant_table_op, GNTTABOP_setup_table, &table, 1));
    EXPECT_EQ(reservation_op(XENMEM_increase_reservation, DOMID_SELF, NULL, DOMU_MAX_PAGES, 0),
              DOMU_MAX_PAGES - DOMU_PAGES);
}

/* Events for dom0, timers that are due already, and lines for the log. */
static void flood(void)
{
    evtchn_port_t port = bind_interdomain(0, mailbox->value[0]);

    exhaust_quotas();
    for (;;) {
        MUST(port_op(EVTCHNOP_send, port));
        MUST(set_one_shot_timer(0, 1, 0));
        EXPECT_NE(write_entry(&kernel_l4[SPARE_SLOT], pte_of(kernel_l4, PTE_P)), 0);
        mailbox->step++;
    }
}

static void exhaust_quotas_and_count(void)
{
    exhaust_quotas();
    for (;;)
        mailbox->step++;
}

static uint64_t cpu_time(const struct guest *guest)
{
    return guest_info(guest).cpu_time;
}

TEST(flooding_guest_does_not_starve_its_neighbour, .rows = "B5 B7", .place = IN_DOM0,
     .xenolith_only = HOSTILE)
{
    struct guest *flooder = create_guest(flood);
    struct guest *neighbour = create_guest(exhaust_quotas_and_count);

    flooder->mailbox->value[0] = alloc_unbound(DOMID_SELF, flooder->id);
    share_cpu_with(flooder);
    share_cpu_with(neighbour);
    control_guest(flooder, XEN_DOMCTL_unpausedomain);
    AWAIT(flooder->mailbox->step);
    control_guest(neighbour, XEN_DOMCTL_unpausedomain);
    AWAIT(neighbour->mailbox->step);

    for (unsigned int turn = 0; turn < TURNS; turn++) {
        uint64_t flooded = flooder->mailbox->step, counted = neighbour->mailbox->step;
        uint64_t given = cpu_time(neighbour) + MILLISECOND;

        AWAIT((sleep_for(MILLISECOND), flooder->mailbox->step > flooded &&
                                           neighbour->mailbox->step > counted &&
                                           cpu_time(neighbour) > given));
    }
    EXPECT_EQ(flooder->mailbox->verdict, PASSED);
    EXPECT_EQ(neighbour->mailbox->verdict, PASSED);
    restore_dom0();
}
