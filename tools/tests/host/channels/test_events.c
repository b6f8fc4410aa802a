/* Event channels, driven through the hypercall by guests that follow either ABI. */
#include "arch/x86/platform/irq/irq.h"
#include "common/event/event.h"
#include "common/lifecycle/lifecycle.h"
#include "common/mem/heap.h"
#include "common/port/device_events.h"
#include "common/port/guest_frames.h"
#include "common/sched/sched.h"
#include "common/work.h"
#include "machine/guest.h"
#include "test.h"

#include <stdlib.h>
#include <xen/event_channel.h>

#define DOMAINS 4
#define VCPUS   2

#define WORD(bit) (1U << EVTCHN_FIFO_##bit)

static struct guest {
    struct domain *d;
    mfn_t control_frame, array_frame;
    bool control_is_dirty, array_is_dirty;
    unsigned int kicks[VCPUS], poll_wakes;
    uint32_t heads[VCPUS][EVTCHN_FIFO_MAX_QUEUES];
} guests[DOMAINS];

static bool in_threads;

WRAP(void, vcpu_kick, struct vcpu *v)
{
    __atomic_add_fetch(&guests[v->domain->id].kicks[v->id], 1, __ATOMIC_RELAXED);
    real_vcpu_kick(v);
}

WRAP(void, domain_wake_pollers, struct domain *d, unsigned int port)
{
    __atomic_add_fetch(&guests[d->id].poll_wakes, 1, __ATOMIC_RELAXED);
    real_domain_wake_pollers(d, port);
}

WRAP(void, arch_mark_dirty, struct domain *d, mfn_t mfn)
{
    struct guest *g = &guests[d->id];

    g->control_is_dirty |= mfn_equal(mfn, g->control_frame);
    g->array_is_dirty |= mfn_equal(mfn, g->array_frame);
    real_arch_mark_dirty(d, mfn);
}

static void build_guest(unsigned int id, unsigned int max_port)
{
    struct xen_domctl_createdomain config = guest_config(VCPUS);
    struct guest *g = &guests[id];

    config.max_evtchn_port = max_port;
    g->d = guest_build(id, &config);
    g->control_frame = guest_add_frame(g->d);
    g->array_frame = guest_add_frame(g->d);
}

static void start(unsigned int max_port)
{
    machine.shares_test_memory = true;
    machine_boot(DOMAINS * VCPUS);
    for (unsigned int id = 0; id < DOMAINS; id++) {
        build_guest(id, max_port);
        guest_release(guests[id].d);
    }
}

/* The references to a guest's FIFO frames, beyond the one that its owning them counts for. */
static unsigned int frame_references(unsigned int id)
{
    return frame_of(guests[id].control_frame)->references +
           frame_of(guests[id].array_frame)->references - 2;
}

/* A thread is one CPU, which cannot wait for the others to give a vCPU its turn. */
static long call(unsigned int id, unsigned int command, void *op)
{
    unsigned long args[HYPERCALL_ARGS] = { command, (unsigned long)op };
    struct vcpu *v = guests[id].d->vcpus[0];

    return in_threads ? do_event_channel_op(v, args)
                      : guest_call(v, __HYPERVISOR_event_channel_op, args);
}

#define OP(id, name, ...) call(id, EVTCHNOP_##name, &(struct evtchn_##name){ __VA_ARGS__ })

static long offer(unsigned int id, domid_t to)
{
    struct evtchn_alloc_unbound op = { .dom = DOMID_SELF, .remote_dom = to };
    long error = call(id, EVTCHNOP_alloc_unbound, &op);

    return error ? error : op.port;
}

static long join(unsigned int id, domid_t to, unsigned int port)
{
    struct evtchn_bind_interdomain op = { .remote_dom = to, .remote_port = port };
    long error = call(id, EVTCHNOP_bind_interdomain, &op);

    return error ? error : op.local_port;
}

static long bind_ipi(unsigned int id, unsigned int vcpu)
{
    struct evtchn_bind_ipi op = { .vcpu = vcpu };
    long error = call(id, EVTCHNOP_bind_ipi, &op);

    return error ? error : op.port;
}

static struct evtchn_status status(unsigned int id, unsigned int port)
{
    struct evtchn_status op = { .dom = DOMID_SELF, .port = port };

    CHECK_EQ(call(id, EVTCHNOP_status, &op), 0);
    return op;
}

static bool pending(unsigned int id, unsigned int port)
{
    return event_port_is_pending(guests[id].d, port);
}

static event_word_t *words(unsigned int id)
{
    return mfn_to_virt(guests[id].array_frame);
}

static struct evtchn_fifo_control_block *control(unsigned int id, unsigned int vcpu)
{
    return (struct evtchn_fifo_control_block *)mfn_to_virt(guests[id].control_frame) + vcpu;
}

static void use_fifo(unsigned int id)
{
    for (unsigned int i = 0; i < VCPUS; i++)
        CHECK_EQ(OP(id, init_control, .control_gfn = mfn_number(guests[id].control_frame),
                    .offset = i * sizeof(*control(id, i)), .vcpu = i),
                 0);
    CHECK_EQ(OP(id, expand_array, mfn_number(guests[id].array_frame)), 0);
}

/* The guest's side of the FIFO ABI: the most urgent queued port, or 0. */
static unsigned int take(unsigned int id, unsigned int vcpu)
{
    struct evtchn_fifo_control_block *block = control(id, vcpu);

    for (unsigned int queue = 0; queue < EVTCHN_FIFO_MAX_QUEUES; queue++) {
        uint32_t *head = &guests[id].heads[vcpu][queue];

        if (!*head && block->ready & BIT(queue)) {
            block->ready &= ~BIT(queue);
            *head = block->head[queue];
        }
        if (*head) {
            unsigned int port = *head;

            *head = words(id)[port] & EVTCHN_FIFO_LINK_MASK;
            words(id)[port] &= WORD(MASKED);
            return port;
        }
    }
    return 0;
}

TEST(a_send_reaches_the_peer_and_kicks_once)
{
    start(100);
    long port = offer(1, 0), local = join(0, 1, port);

    CHECK(pending(0, local) && !pending(1, port));
    CHECK_EQ(OP(1, bind_vcpu, .port = port, .vcpu = 1), 0);
    CHECK_EQ(OP(0, send, local), 0);
    CHECK_EQ(OP(0, send, local), 0);
    CHECK(pending(1, port));
    CHECK_EQ(guests[1].d->vcpus[1]->info->evtchn_pending_sel, 1);
    CHECK_EQ(guests[1].d->vcpus[1]->info->evtchn_upcall_pending, 1);
    CHECK(guests[1].kicks[0] == 0 && guests[1].kicks[1] == 1);
}

TEST(a_masked_port_wakes_pollers_and_waits_for_its_unmask)
{
    start(100);
    long port = bind_ipi(1, 0);

    bitmap_set(guests[1].d->shared->evtchn_mask, port);
    CHECK_EQ(OP(1, send, port), 0);
    CHECK(guests[1].poll_wakes == 1 && guests[1].kicks[0] == 0);
    CHECK_EQ(OP(1, unmask, port), 0);
    CHECK_EQ(guests[1].kicks[0], 1);
}

TEST(closing_one_end_leaves_the_other_unbound)
{
    start(100);
    long port = offer(1, 2), local = join(2, 1, port);

    CHECK_EQ(status(1, port).u.interdomain.port, local);
    CHECK_EQ(OP(2, close, local), 0);
    CHECK(!pending(2, local));
    CHECK_EQ(OP(2, close, local), -XEN_EINVAL);
    CHECK_EQ(status(1, port).status, EVTCHNSTAT_unbound);
    CHECK_EQ(OP(1, send, port), 0);
    CHECK_EQ(join(0, 1, port), -XEN_EINVAL);
    CHECK_EQ(join(2, 1, port), local);
}

TEST(bad_requests_get_the_abis_errors)
{
    start(100);
    long ipi = bind_ipi(1, 0);
    unsigned long own = mfn_number(guests[1].control_frame);
    unsigned long foreign = mfn_number(guests[0].control_frame);

    CHECK_EQ(OP(1, send, 0), -XEN_EINVAL);
    CHECK_EQ(OP(1, send, 101), -XEN_EINVAL);
    CHECK_EQ(OP(1, unmask, UINT32_MAX), -XEN_EINVAL);
    CHECK_EQ(OP(1, bind_vcpu, .port = ipi, .vcpu = 1), -XEN_EINVAL);
    CHECK_EQ(OP(1, bind_virq, .virq = NR_VIRQS), -XEN_EINVAL);
    CHECK_EQ(OP(1, bind_virq, .virq = VIRQ_CONSOLE, .vcpu = 1), -XEN_EINVAL);
    CHECK_EQ(bind_ipi(1, VCPUS), -XEN_ENOENT);
    CHECK_EQ(join(1, 99, 1), -XEN_ESRCH);
    CHECK_EQ(OP(1, bind_pirq, .pirq = 1), -XEN_EPERM);
    CHECK_EQ(OP(1, alloc_unbound, .dom = 2), -XEN_EPERM);
    CHECK_EQ(OP(1, reset, 2), -XEN_EPERM);
    CHECK_EQ(OP(1, set_priority, .port = ipi), -XEN_ENOSYS);
    CHECK_EQ(OP(1, expand_array, own), -XEN_EOPNOTSUPP);
    CHECK_EQ(OP(1, init_control, .control_gfn = foreign), -XEN_EINVAL);
    CHECK_EQ(OP(1, init_control, .control_gfn = own, .offset = 4088), -XEN_EINVAL);
    CHECK_EQ(call(1, EVTCHNOP_bind_ipi, (void *)BAD_ADDRESS), -XEN_EFAULT);
    CHECK_EQ(call(1, 99, NULL), -XEN_ENOSYS);
    CHECK_EQ(bind_ipi(1, 0), ipi + 1);
    CHECK_EQ(frame_references(1), 0);
}

TEST(virqs_and_pirqs_bind_once_and_follow_their_port)
{
    struct evtchn_bind_virq op = { .virq = VIRQ_DOM_EXC };
    int pirq = 9;

    machine.has_ioapic = true;
    start(100);
    CHECK_EQ(pirq_map_gsi(9, &pirq), 0);
    CHECK_EQ(call(0, EVTCHNOP_bind_virq, &op), 0);
    CHECK_EQ(OP(0, bind_virq, .virq = VIRQ_DOM_EXC), -XEN_EEXIST);
    CHECK_EQ(OP(0, bind_vcpu, .port = op.port, .vcpu = 1), 0);
    event_send_global_virq(VIRQ_DOM_EXC);
    CHECK_EQ(guests[0].kicks[1], 1);
    CHECK_EQ(OP(0, close, op.port), 0);
    event_send_global_virq(VIRQ_DOM_EXC);
    CHECK(!bitmap_test(dom0->shared->evtchn_pending, op.port));

    CHECK_EQ(OP(0, bind_pirq, .pirq = 9), 0);
    CHECK_EQ(OP(0, bind_pirq, .pirq = 9), -XEN_EEXIST);
    CHECK_EQ(status(0, irqs[9]->port + 1).status, EVTCHNSTAT_closed);
    CHECK_EQ(OP(0, close, irqs[9]->port), 0);
    CHECK_EQ(irqs[9]->port, 0);
}

TEST(ports_end_at_the_limit_of_the_abi_and_of_the_domain)
{
    start(5000);
    for (long port = 1; port < 4096; port++)
        CHECK_EQ(offer(1, 0), port);
    CHECK_EQ(offer(1, 0), -XEN_ENOSPC);
    CHECK(logged("d1: has no free event channel: the limit is 4095 (the two-level ABI)"));
    use_fifo(1);
    for (long port = 4096; port <= 5000; port++)
        CHECK_EQ(offer(1, 0), port);
    CHECK_EQ(offer(1, 0), -XEN_ENOSPC);
    CHECK(logged("the limit is 5000 (max_event_channels)"));

    CHECK_EQ(OP(1, reset, DOMID_SELF), 0);
    CHECK_EQ(frame_references(1), 0);
    CHECK_EQ(OP(1, unmask, 4096), -XEN_EINVAL);
    CHECK_EQ(offer(1, 0), 1);
}

TEST(fifo_delivers_by_priority_and_then_in_order)
{
    start(100);
    CHECK_EQ(OP(1, send, bind_ipi(1, 0)), 0); /* pending from before the change of ABI */
    use_fifo(1);
    for (long port = 2; port <= 4; port++)
        CHECK_EQ(bind_ipi(1, 0), port);
    CHECK_EQ(OP(1, set_priority, .port = 4, .priority = 0), 0);
    CHECK_EQ(OP(1, set_priority, .port = 4, .priority = 16), -XEN_EINVAL);
    CHECK(!OP(1, send, 3) && !OP(1, send, 2) && !OP(1, send, 4));
    CHECK_EQ(OP(1, send, 3), 0);

    const unsigned int order[] = { 4, 1, 3, 2, 0 };

    for (size_t i = 0; i < ARRAY_SIZE(order); i++)
        CHECK_EQ(take(1, 0), order[i]);
}

TEST(the_fifo_frames_are_dirty_in_the_last_round)
{
    start(100);
    events_mark_frames_dirty(guests[1].d);
    CHECK(!guests[1].control_is_dirty);
    use_fifo(1);
    events_mark_frames_dirty(guests[1].d);
    CHECK(guests[1].control_is_dirty && guests[1].array_is_dirty);
}

TEST(a_port_that_is_still_queued_is_not_reused)
{
    start(100);
    use_fifo(1);
    CHECK(!OP(1, send, bind_ipi(1, 0)) && !OP(1, close, 1));
    CHECK_EQ(bind_ipi(1, 1), 2);
    CHECK_EQ(take(1, 0), 1);
    CHECK_EQ(bind_ipi(1, 1), 1);
}

TEST(fifo_loses_no_event_as_ports_move_and_are_masked)
{
    enum {
        PORTS = 8
    };
    long senders[PORTS + 1];

    start(100);
    use_fifo(1);
    for (unsigned int port = 1; port <= PORTS; port++)
        senders[port] = join(0, 1, offer(1, 0));

    srandom(1);
    for (unsigned int round = 0; round < 500; round++) {
        unsigned long owed = 0;

        for (unsigned int step = 0; step < 30; step++) {
            unsigned int port = 1 + random() % PORTS, choice = random() % VCPUS;
            long action = random() % 6;

            if (action < 2)
                owed |= OP(0, send, senders[port]) ? 1UL << 63 : BIT(port);
            else if (action == 2)
                CHECK_EQ(OP(1, bind_vcpu, .port = port, .vcpu = choice), 0);
            else if (action == 3)
                CHECK_EQ(OP(1, set_priority, .port = port, .priority = choice), 0);
            else if (action == 4)
                words(1)[port] |= WORD(MASKED);
            else
                owed &= ~BIT(take(1, choice));
        }
        for (unsigned int port = 1; port <= PORTS; port++)
            CHECK_EQ(OP(1, unmask, port), 0);
        for (unsigned int i = 0; i < PORTS * VCPUS; i++)
            owed &= ~BIT(take(1, i % VCPUS));
        CHECK_EQ(owed, 0);
    }
}

TEST(garbage_in_the_fifo_pages_stops_no_send)
{
    start(100);
    use_fifo(1);
    CHECK_EQ(bind_ipi(1, 0), 1);
    CHECK_EQ(bind_ipi(1, 0), 2);
    srandom(2);
    for (unsigned int i = 0; i < 2000; i++) {
        words(1)[1 + random() % 2] = random() << 1;
        control(1, 0)->head[EVTCHN_FIFO_PRIORITY_DEFAULT] = random();
        CHECK_EQ(OP(1, send, 1 + random() % 2), 0);
    }
}

/* CPU n plays domain n + 1. The first is done early, and destroys its domain. */
static void churn(unsigned int cpu)
{
    unsigned int id = cpu + 1, seed = id;

    for (unsigned int i = 0; i < (cpu ? 3000 : 1500); i++) {
        unsigned int peer = 1 + rand_r(&seed) % (DOMAINS - 1), port = 1 + rand_r(&seed) % 4;

        cpu_enter(cpu);
        offer(id, peer);
        join(id, peer, port);
        OP(id, send, port);
        OP(id, close, 1 + rand_r(&seed) % 4);
    }
    if (cpu)
        return;
    while (domain_destroy(guests[id].d) == -XEN_ERESTART)
        cpu_enter(cpu);
    CHECK_EQ(offer(id, 2), -XEN_EINVAL);
}

TEST(a_domain_dies_while_its_peers_bind_send_and_close)
{
    machine.shares_test_memory = in_threads = true;
    machine_boot(DOMAINS - 1);

    long objects = machine.objects;
    unsigned long frames = heap_free_frames();

    for (unsigned int id = 1; id < DOMAINS; id++)
        build_guest(id, 4);
    use_fifo(3);
    domain_hold(guests[1].d);
    machine_run_in_threads(churn);
    domain_put(guests[1].d);
    for (unsigned int id = 2; id < DOMAINS; id++)
        guest_destroy(guests[id].d);
    CHECK_EQ(machine.objects, objects);
    CHECK_EQ(heap_free_frames(), frames);
}
