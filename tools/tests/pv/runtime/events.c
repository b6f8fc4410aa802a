/* The shared info page, two-level events and time.  The event callback only counts events. */
#include "test.h"

/* Tests in dom0 bind fewer ports than this. */
#define PORTS_TO_CLOSE 16

volatile struct shared_info *shared_info;
volatile unsigned int event_count[EVTCHN_2L_NR_CHANNELS];
evtchn_port_t timer_port;

static char shared_page[PAGE_SIZE] PAGE_ALIGNED;

/* The vCPU that handles each port. */
static uint8_t port_vcpu[EVTCHN_2L_NR_CHANNELS];

/* The ports of the console and of Xenstore stay bound, and masked so that no test sees them. */
static uint64_t toolstack_ports(void)
{
    if (!is_started_by_xl())
        return 0;
    return BIT(start_info->console.domU.evtchn) | BIT(start_info->store_evtchn);
}

static void forget_events(void)
{
    shared_info->evtchn_mask[0] = toolstack_ports();
    shared_info->evtchn_pending[0] = 0;
    cpus[0].info->evtchn_pending_sel = 0;
    cpus[0].info->evtchn_upcall_pending = 0;
}

void events_init(void)
{
    map((uint64_t)shared_page, start_info->shared_info | PTE_DATA);
    shared_info = (struct shared_info *)shared_page;
    for (unsigned int i = 0; i < ARRAY_SIZE(cpus); i++)
        cpus[i].info = &shared_info->vcpu_info[i];
    mask_events();
    if (is_started_by_xl())
        forget_events();
    MUST(HYPERCALL(vcpu_op, VCPUOP_stop_periodic_timer, 0));
    timer_port = bind_virq(VIRQ_TIMER, 0);
}

void events_reset(void)
{
    HYPERCALL(vcpu_op, VCPUOP_stop_periodic_timer, 0);
    HYPERCALL(vcpu_op, VCPUOP_stop_singleshot_timer, 0);
    for (evtchn_port_t port = 1; port < PORTS_TO_CLOSE; port++) {
        if (port != timer_port && !(toolstack_ports() & BIT(port)))
            port_op(EVTCHNOP_close, port);
        event_count[port] = 0;
    }
    forget_events();
}

static void handle_word(unsigned int word)
{
    uint64_t ready = shared_info->evtchn_pending[word] & ~shared_info->evtchn_mask[word];

    for (; ready; ready &= ready - 1) {
        unsigned int bit = __builtin_ctzl(ready), port = word * 64 + bit;

        if (&cpus[port_vcpu[port]] != this_cpu())
            continue;
        __atomic_fetch_and(&shared_info->evtchn_pending[word], ~BIT(bit), __ATOMIC_SEQ_CST);
        event_count[port]++;
    }
}

void handle_events(void)
{
    volatile struct vcpu_info *info = this_cpu()->info;

    info->evtchn_upcall_pending = 0;
    for (uint64_t words = __atomic_exchange_n(&info->evtchn_pending_sel, 0, __ATOMIC_SEQ_CST);
         words; words &= words - 1)
        handle_word(__builtin_ctzl(words));
}

void mask_events(void)
{
    this_cpu()->info->evtchn_upcall_mask = 1;
}

/* Lets pending events in.  Any hypercall must deliver them on its way back. */
void take_events(void)
{
    this_cpu()->info->evtchn_upcall_mask = 0;
    HYPERCALL(xen_version, XENVER_version);
    mask_events();
}

/* Blocking unmasks events. */
void block(void)
{
    MUST(HYPERCALL(sched_op, SCHEDOP_block));
    mask_events();
}

bool port_is_pending(evtchn_port_t port)
{
    return shared_info->evtchn_pending[port / 64] & BIT(port % 64);
}

evtchn_port_t bind_ipi(unsigned int vcpu)
{
    struct evtchn_bind_ipi op = { .vcpu = vcpu };

    MUST(HYPERCALL(event_channel_op, EVTCHNOP_bind_ipi, &op));
    port_vcpu[op.port] = vcpu;
    return op.port;
}

evtchn_port_t bind_virq(unsigned int virq, unsigned int vcpu)
{
    struct evtchn_bind_virq op = { .virq = virq, .vcpu = vcpu };

    MUST(HYPERCALL(event_channel_op, EVTCHNOP_bind_virq, &op));
    port_vcpu[op.port] = vcpu;
    return op.port;
}

evtchn_port_t alloc_unbound(domid_t owner, domid_t remote)
{
    struct evtchn_alloc_unbound op = { .dom = owner, .remote_dom = remote };

    MUST(HYPERCALL(event_channel_op, EVTCHNOP_alloc_unbound, &op));
    return op.port;
}

evtchn_port_t bind_interdomain(domid_t remote, evtchn_port_t remote_port)
{
    struct evtchn_bind_interdomain op = { .remote_dom = remote, .remote_port = remote_port };

    MUST(HYPERCALL(event_channel_op, EVTCHNOP_bind_interdomain, &op));
    return op.local_port;
}

struct evtchn_status port_status(evtchn_port_t port)
{
    struct evtchn_status op = { .dom = DOMID_SELF, .port = port };

    MUST(HYPERCALL(event_channel_op, EVTCHNOP_status, &op));
    return op;
}

/* Nanoseconds since the host booted. */
uint64_t now(void)
{
    const volatile struct vcpu_time_info *time = &this_cpu()->info->time;
    uint32_t version;
    uint64_t result;

    do {
        version = time->version;
        uint64_t ticks = read_tsc() - time->tsc_timestamp;

        ticks = time->tsc_shift < 0 ? ticks >> -time->tsc_shift : ticks << time->tsc_shift;
        result = time->system_time +
                 (uint64_t)((unsigned __int128)ticks * time->tsc_to_system_mul >> 32);
    } while (version % 2 || version != time->version);
    return result;
}

/* For vCPU 0 alone, which owns the timer port. */
void sleep_for(uint64_t nanoseconds)
{
    uint64_t deadline = now() + nanoseconds;

    while (now() < deadline) {
        MUST(set_one_shot_timer(0, deadline, 0));
        block();
    }
}
