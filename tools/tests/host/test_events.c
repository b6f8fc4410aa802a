/* Event channels, driven through the hypercall by guests that follow either ABI. */
#include "base_rig.h"
#include "common/event/event.h"
#include "common/mem/heap.h"
#include "common/port/device_events.h"
#include "common/port/guest_frames.h"
#include "common/sched/sched.h"
#include "common/work.h"
#include "test.h"

#include <pthread.h>
#include <stdlib.h>
#include <xen/event_channel.h>

#define DOMAINS 3
#define VCPUS   2

/* Each domain's frames. */
enum {
    CONTROL_FRAME,
    ARRAY_FRAME,
    FRAMES_EACH
};

#define WORD(bit) (1U << EVTCHN_FIFO_##bit)

static struct guest {
    struct domain d;
    struct vcpu vcpus[VCPUS], *pointers[VCPUS];
    unsigned int kicks[VCPUS], poll_wakes;
    int references, frame_references;
    uint32_t heads[VCPUS][EVTCHN_FIFO_MAX_QUEUES];
} guests[DOMAINS];

static char memory[DOMAINS * FRAMES_EACH][PAGE_SIZE] PAGE_ALIGNED;
static bool dirty[DOMAINS * FRAMES_EACH];
static int allocations, pirq_port;

char *direct_map = memory[0];
struct domain *dom0 = &guests[0].d;

#define ADD(counter, n) __atomic_add_fetch(&(counter), n, __ATOMIC_SEQ_CST)

void *object_alloc(size_t size)
{
    ADD(allocations, 1);
    return calloc(1, size);
}

void object_free(void *object)
{
    ADD(allocations, object ? -1 : 0);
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

void domain_hold(struct domain *d)
{
    ADD(guests[d->id].references, 1);
}

void domain_put(struct domain *d)
{
    ADD(guests[d->id].references, -1);
}

struct domain *domain_get(domid_t id)
{
    if (id >= DOMAINS)
        return NULL;
    domain_hold(&guests[id].d);
    return &guests[id].d;
}

int domain_get_target(struct domain *caller, domid_t id, struct domain **target)
{
    if (id != DOMID_SELF && !caller->controls_domains)
        return -XEN_EPERM;
    *target = domain_get(id == DOMID_SELF ? caller->id : id);
    return *target ? 0 : -XEN_ESRCH;
}

void vcpu_kick(struct vcpu *v)
{
    ADD(guests[v->domain->id].kicks[v->id], 1);
}

void domain_wake_pollers(struct domain *d)
{
    ADD(guests[d->id].poll_wakes, 1);
}

int arch_frame_get(struct domain *d, mfn_t mfn, UNUSED bool writable)
{
    if (mfn / FRAMES_EACH != d->id)
        return -XEN_EINVAL;
    guests[d->id].frame_references++;
    return 0;
}

void arch_frame_put(struct domain *d, UNUSED mfn_t mfn, UNUSED bool writable)
{
    guests[d->id].frame_references--;
}

void arch_mark_dirty(UNUSED struct domain *d, mfn_t mfn)
{
    WRITE_ONCE(dirty[mfn], true);
}

int arch_pirq_bind(UNUSED struct domain *d, UNUSED unsigned int pirq, unsigned int port,
                   UNUSED struct vcpu *v)
{
    if (pirq_port)
        return -XEN_EEXIST;
    pirq_port = port;
    return 0;
}

void arch_pirq_unbind(UNUSED struct domain *d, UNUSED unsigned int pirq)
{
    pirq_port = 0;
}

void arch_pirq_move(UNUSED struct domain *d, UNUSED unsigned int pirq, UNUSED struct vcpu *v)
{
}

static void start(unsigned int max_port)
{
    for (unsigned int id = 0; id < DOMAINS; id++) {
        struct guest *g = &guests[id];

        g->d = (struct domain){
            .id = id, .controls_domains = !id, .owns_hardware = !id, .vcpu_count = VCPUS
        };
        g->d.vcpus = g->pointers;
        g->d.shared = calloc(1, PAGE_SIZE);
        for (unsigned int i = 0; i < VCPUS; i++) {
            g->vcpus[i] = (struct vcpu){ .domain = &g->d, .id = i };
            g->vcpus[i].info = &g->d.shared->vcpu_info[i];
            g->pointers[i] = &g->vcpus[i];
        }
        CHECK_EQ(events_init(&g->d, max_port), 0);
    }
}

/* Frees the shared page, so that any later use of it is caught. */
static void kill_domain(unsigned int id)
{
    WRITE_ONCE(guests[id].d.dying, true);
    do
        rig_work_left = WORK_BUDGET;
    while (events_close_all(&guests[id].d));
    free(guests[id].d.shared);
}

static long call(unsigned int id, unsigned int command, void *op)
{
    return HYPERCALL(do_event_channel_op, &guests[id].vcpus[0], command, (gva_t)op);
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
    return event_port_is_pending(&guests[id].d, port);
}

static event_word_t *words(unsigned int id)
{
    return (event_word_t *)memory[id * FRAMES_EACH + ARRAY_FRAME];
}

static struct evtchn_fifo_control_block *control(unsigned int id, unsigned int vcpu)
{
    return (struct evtchn_fifo_control_block *)memory[id * FRAMES_EACH + CONTROL_FRAME] + vcpu;
}

static void use_fifo(unsigned int id)
{
    for (unsigned int i = 0; i < VCPUS; i++)
        CHECK_EQ(OP(id, init_control, .control_gfn = id * FRAMES_EACH + CONTROL_FRAME,
                    .offset = i * sizeof(*control(id, i)), .vcpu = i),
                 0);
    CHECK_EQ(OP(id, expand_array, id * FRAMES_EACH + ARRAY_FRAME), 0);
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
    CHECK_EQ(guests[1].vcpus[1].info->evtchn_pending_sel, 1);
    CHECK_EQ(guests[1].vcpus[1].info->evtchn_upcall_pending, 1);
    CHECK(guests[1].kicks[0] == 0 && guests[1].kicks[1] == 1);
}

TEST(a_masked_port_wakes_pollers_and_waits_for_its_unmask)
{
    start(100);
    long port = bind_ipi(1, 0);

    bitmap_set(guests[1].d.shared->evtchn_mask, port);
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
    CHECK_EQ(OP(1, expand_array, FRAMES_EACH), -XEN_EOPNOTSUPP);
    CHECK_EQ(OP(1, init_control, .control_gfn = 0), -XEN_EINVAL);
    CHECK_EQ(OP(1, init_control, .control_gfn = FRAMES_EACH, .offset = 4088), -XEN_EINVAL);
    CHECK_EQ(call(1, EVTCHNOP_bind_ipi, (void *)BAD_ADDRESS), -XEN_EFAULT);
    CHECK_EQ(call(1, 99, NULL), -XEN_ENOSYS);
    CHECK_EQ(bind_ipi(1, 0), ipi + 1);
    CHECK_EQ(guests[1].frame_references, 0);
}

TEST(virqs_and_pirqs_bind_once_and_follow_their_port)
{
    struct evtchn_bind_virq op = { .virq = VIRQ_DOM_EXC };

    start(100);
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
    CHECK_EQ(status(0, pirq_port + 1).status, EVTCHNSTAT_closed);
    CHECK_EQ(OP(0, close, pirq_port), 0);
    CHECK_EQ(pirq_port, 0);
}

TEST(ports_end_at_the_limit_of_the_abi_and_of_the_domain)
{
    start(5000);
    for (long port = 1; port < 4096; port++)
        CHECK_EQ(offer(1, 0), port);
    CHECK_EQ(offer(1, 0), -XEN_ENOSPC);
    use_fifo(1);
    for (long port = 4096; port <= 5000; port++)
        CHECK_EQ(offer(1, 0), port);
    CHECK_EQ(offer(1, 0), -XEN_ENOSPC);

    CHECK_EQ(OP(1, reset, DOMID_SELF), 0);
    CHECK_EQ(guests[1].frame_references, 0);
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
    events_mark_frames_dirty(domain_get(1));
    CHECK(!dirty[FRAMES_EACH + CONTROL_FRAME]);
    use_fifo(1);
    events_mark_frames_dirty(domain_get(1));
    CHECK(dirty[FRAMES_EACH + CONTROL_FRAME] && dirty[FRAMES_EACH + ARRAY_FRAME]);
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

static void *churn(void *argument)
{
    unsigned int id = (uintptr_t)argument, seed = id;

    rig_cpu = id;
    for (unsigned int i = 0; i < 3000; i++) {
        unsigned int peer = rand_r(&seed) % DOMAINS, port = 1 + rand_r(&seed) % 4;

        offer(id, peer);
        join(id, peer, port);
        OP(id, send, port);
        OP(id, close, 1 + rand_r(&seed) % 4);
    }
    return NULL;
}

TEST(a_domain_dies_while_its_peers_bind_send_and_close)
{
    pthread_t threads[DOMAINS];

    start(4);
    use_fifo(2);
    for (uintptr_t id = 1; id < DOMAINS; id++)
        CHECK_EQ(pthread_create(&threads[id], NULL, churn, (void *)id), 0);
    churn(NULL);
    kill_domain(0);
    CHECK_EQ(offer(0, 1), -XEN_EINVAL);

    for (unsigned int id = 1; id < DOMAINS; id++)
        pthread_join(threads[id], NULL);
    for (unsigned int id = 1; id < DOMAINS; id++)
        kill_domain(id);
    for (unsigned int id = 0; id < DOMAINS; id++) {
        events_destroy(&guests[id].d);
        CHECK(!guests[id].references && !guests[id].frame_references);
    }
    CHECK_EQ(allocations, 0);
}
