/* Random event calls. A channel's ends must name each other, and only its peer may get a send. */
#include <string.h>

#include "channels/channel_script.h"
#include "common/event/port.h"

#define MAX_FIFO_PAGES 4

static struct hold *fifo_pages[SCRIPT_GUESTS][MAX_FIFO_PAGES];

static void check_port(struct domain *d, const struct port *port)
{
    CHECK_EQ(bitmap_test(&paged_at(d->events->used, port->number / 64), port->number % 64),
             port->state != PORT_FREE);
    CHECK(port->vcpu < d->vcpu_count && port->priority <= EVTCHN_FIFO_PRIORITY_MIN);
    CHECK(port->state == PORT_FREE || (port->number && !d->dying));
    if (port->state != PORT_INTERDOMAIN)
        return;
    CHECK_EQ(port->peer_port->state, PORT_INTERDOMAIN);
    CHECK(port->peer_port->peer == d && port->peer_port->peer_port == port);
    CHECK(port_find(port->peer, port->peer_port->number) == port->peer_port);
}

void check_ports(void)
{
    for (struct guest *guest = world.guests; guest < world.guests + SCRIPT_GUESTS; guest++) {
        struct domain *d = guest->domain;
        unsigned int in_use = 0;

        if (!d)
            continue;
        CHECK(d->events->port_count <= LAST_PORT + 1);
        for (unsigned int number = 0; number < d->events->port_count; number++) {
            check_port(d, port_find(d, number));
            in_use += port_find(d, number)->state != PORT_FREE;
        }
        CHECK_EQ(d->events->ports_in_use, in_use);
    }
}

static uint32_t choose_below(unsigned int usual_limit)
{
    return rarely() ? choose_number() : choose(usual_limit);
}

static uint32_t choose_port(void)
{
    return 1 + choose_below(LAST_PORT / 2);
}

static long call(struct vcpu *v, unsigned int command)
{
    return hypercall(v, do_event_channel_op, command, rarely() ? 0 : argument_address(v), 0, 0);
}

static void connect_ports(struct vcpu *v)
{
    struct evtchn_alloc_unbound *offer = arguments_of(v);
    domid_t peer_id = choose(SCRIPT_GUESTS);
    const struct guest *peer = &world.guests[peer_id];

    offer->dom = rarely() ? choose_domain() : DOMID_SELF;
    offer->remote_dom = choose(4) ? peer_id : choose_domain();
    if (call(v, EVTCHNOP_alloc_unbound) || !is_alive(peer))
        return;
    CHECK(offer->dom == DOMID_SELF || offer->dom == v->domain->id || v->domain->controls_domains);

    struct vcpu *binder = peer->domain->vcpus[0];
    struct evtchn_bind_interdomain *bind = arguments_of(binder);
    struct evtchn_bind_interdomain request = { .remote_port = offer->port };

    request.remote_dom = rarely() ? choose_domain() : v->domain->id;
    *bind = request;

    domid_t remote = request.remote_dom < SCRIPT_GUESTS ? request.remote_dom : peer_id;
    struct domain *d = world.guests[remote].domain;
    const struct port *port = d && d->shared ? port_find(d, request.remote_port) : NULL;
    bool offered = port && port->state == PORT_UNBOUND && port->remote_id == peer_id;

    CHECK(call(binder, EVTCHNOP_bind_interdomain) || offered);
}

static void send_event(struct vcpu *v)
{
    uint32_t number = *(uint32_t *)arguments_of(v) = choose_port();
    const struct port *port = port_find(v->domain, number);
    struct domain *peer = port && port->state == PORT_INTERDOMAIN ? port->peer : NULL;

    memset(woken, 0, sizeof(woken));
    if (!call(v, EVTCHNOP_send) && peer && !peer->events->fifo) {
        CHECK(bitmap_test(peer->shared->evtchn_pending, port->peer_port->number));
        totals.deliveries++;
    }
    for (unsigned int id = 0; id < SCRIPT_GUESTS; id++)
        CHECK(!woken[id] || id == (peer ? peer : v->domain)->id);
}

/* Every argument of these is a series of 32-bit words: ports, vCPUs, priorities and the like. */
static void make_plain_call(struct vcpu *v)
{
    static const unsigned int commands[] = {
        EVTCHNOP_bind_virq, EVTCHNOP_bind_pirq,    EVTCHNOP_bind_ipi, EVTCHNOP_bind_vcpu,
        EVTCHNOP_close,     EVTCHNOP_close,        EVTCHNOP_close,    EVTCHNOP_status,
        EVTCHNOP_unmask,    EVTCHNOP_set_priority, UINT8_MAX,
    };
    uint32_t *words = arguments_of(v);

    words[0] = choose(8) ? choose_below(LAST_PORT + 1) : choose(NR_VIRQS);
    words[1] = choose_below(GUEST_VCPUS + 1);
    call(v, CHOOSE_FROM(commands));
}

static void give_fifo_page(struct vcpu *v)
{
    struct evtchn_init_control *op = arguments_of(v);
    struct hold **place = fifo_pages[v->domain->id];
    unsigned long args[HYPERCALL_ARGS] = { choose(2) ? EVTCHNOP_init_control
                                                     : EVTCHNOP_expand_array,
                                           argument_address(v) };

    while (*place && place + 1 < fifo_pages[v->domain->id] + MAX_FIFO_PAGES)
        place++;
    if (*place || !holds_have_room(1))
        return;

    /* Both requests begin with the frame. */
    op->control_gfn = mfn_number(choose_frame(v->domain->id));
    op->offset = rarely() ? choose_number() : 0;
    op->vcpu = choose_below(GUEST_VCPUS);
    if (!call_and_stay(v, do_event_channel_op, args)) {
        CHECK_EQ(frame_of(as_mfn(op->control_gfn))->owner, FRAME_OWNER(v->domain->id));
        *place =
            note_hold((struct hold){ guest_of(v), as_mfn(op->control_gfn), .type = TYPE_WRITABLE });
        totals.fifo_pages++;
    }
    world_leave();
}

static void reset_ports(struct vcpu *v)
{
    unsigned long args[HYPERCALL_ARGS] = { EVTCHNOP_reset, argument_address(v) };

    *(domid_t *)arguments_of(v) = choose(4) ? DOMID_SELF : choose_domain();
    call_and_stay(v, do_event_channel_op, args);
    if (!v->domain->events->fifo)
        forget_events(guest_of(v));
    world_leave();
}

static void scribble(struct vcpu *v)
{
    const struct hold *page = CHOOSE_FROM(fifo_pages[v->domain->id]);

    if (page)
        choose_bytes(mfn_to_virt(page->mfn), (LAST_PORT + 1) * sizeof(event_word_t));
    v->domain->shared->evtchn_pending[0] = choose(256);
    v->domain->shared->evtchn_mask[0] = choose(256);
    v->info->evtchn_upcall_pending = 0;
    v->info->evtchn_pending_sel = 0;
}

void act_on_events(struct vcpu *v)
{
    static void (*const actions[])(struct vcpu *) = {
        connect_ports,   connect_ports,   send_event,      send_event,     send_event,
        make_plain_call, make_plain_call, make_plain_call, give_fifo_page, scribble,
    };

    if (rarely())
        reset_ports(v);
    else
        CHOOSE_FROM(actions)(v);
}

void forget_events(const struct guest *guest)
{
    for (unsigned int i = 0; i < MAX_FIFO_PAGES; i++) {
        struct hold **page = &fifo_pages[guest->domain->id][i];

        if (*page)
            **page = (struct hold){ 0 };
        *page = NULL;
    }
}
