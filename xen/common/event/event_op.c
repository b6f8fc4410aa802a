/* The event_channel_op hypercall: its arguments, and who may act on which domain. */
#include "common/domain/hypercall.h"
#include "common/event/port.h"
#include "common/port/guest_copy.h"

union event_argument {
    struct evtchn_alloc_unbound alloc_unbound;
    struct evtchn_bind_interdomain bind_interdomain;
    struct evtchn_bind_virq bind_virq;
    struct evtchn_bind_pirq bind_pirq;
    struct evtchn_bind_ipi bind_ipi;
    struct evtchn_bind_vcpu bind_vcpu;
    struct evtchn_close close;
    struct evtchn_status status;
    struct evtchn_unmask unmask;
    struct evtchn_reset reset;
    struct evtchn_init_control init_control;
    struct evtchn_expand_array expand_array;
    struct evtchn_set_priority set_priority;
};

static const struct {
    uint8_t size;
    bool has_results;
} commands[] = {
    [EVTCHNOP_alloc_unbound] = { sizeof(struct evtchn_alloc_unbound), true },
    [EVTCHNOP_bind_interdomain] = { sizeof(struct evtchn_bind_interdomain), true },
    [EVTCHNOP_bind_virq] = { sizeof(struct evtchn_bind_virq), true },
    [EVTCHNOP_bind_pirq] = { sizeof(struct evtchn_bind_pirq), true },
    [EVTCHNOP_bind_ipi] = { sizeof(struct evtchn_bind_ipi), true },
    [EVTCHNOP_bind_vcpu] = { sizeof(struct evtchn_bind_vcpu), false },
    [EVTCHNOP_close] = { sizeof(struct evtchn_close), false },
    [EVTCHNOP_status] = { sizeof(struct evtchn_status), true },
    [EVTCHNOP_unmask] = { sizeof(struct evtchn_unmask), false },
    [EVTCHNOP_reset] = { sizeof(struct evtchn_reset), false },
    [EVTCHNOP_init_control] = { sizeof(struct evtchn_init_control), true },
    [EVTCHNOP_expand_array] = { sizeof(struct evtchn_expand_array), false },
    [EVTCHNOP_set_priority] = { sizeof(struct evtchn_set_priority), false },
};

static int give_port(int result, evtchn_port_t *port)
{
    if (result < 0)
        return result;
    *port = result;
    return 0;
}

static domid_t resolve(const struct domain *caller, domid_t id)
{
    return id == DOMID_SELF ? caller->id : id;
}

static int alloc_unbound(struct domain *caller, struct evtchn_alloc_unbound *op)
{
    struct domain *d;
    int error = domain_get_target(caller, op->dom, &d);

    if (error)
        return error;
    error = give_port(port_alloc_unbound(d, resolve(caller, op->remote_dom)), &op->port);
    domain_put(d);
    return error;
}

static int bind_interdomain(struct domain *caller, struct evtchn_bind_interdomain *op)
{
    struct domain *peer = domain_get(resolve(caller, op->remote_dom));

    if (!peer)
        return -XEN_ESRCH;

    int error = give_port(port_bind_interdomain(caller, peer, op->remote_port), &op->local_port);

    domain_put(peer);
    return error;
}

static void describe(const struct port *port, struct evtchn_status *op)
{
    op->status = port->state;
    op->vcpu = port->vcpu;

    if (port->state == PORT_UNBOUND) {
        op->u.unbound.dom = port->remote_id;
    } else if (port->state == PORT_INTERDOMAIN) {
        op->u.interdomain.dom = port->remote_id;
        op->u.interdomain.port = port->peer_port->number;
    } else if (port->state == PORT_PIRQ) {
        op->u.pirq = port->pirq;
    } else if (port->state == PORT_VIRQ) {
        op->u.virq = port->virq;
    }
}

static int get_status(struct domain *caller, struct evtchn_status *op)
{
    struct domain *d;
    int error = domain_get_target(caller, op->dom, &d);

    if (error)
        return error;

    spin_lock(&d->events->binding_lock);
    const struct port *port = port_find(d, op->port);

    if (port)
        describe(port, op);
    spin_unlock(&d->events->binding_lock);

    domain_put(d);
    return port ? 0 : -XEN_EINVAL;
}

static int reset(struct domain *caller, domid_t id)
{
    struct domain *d;
    int error = domain_get_target(caller, id, &d);

    if (error)
        return error;

    /* Only a domain that asks for it itself expects its ABI to change. */
    error = d == caller ? events_close_all(d) : ports_close_all(d);
    domain_put(d);
    return error;
}

static int unmask(struct domain *d, unsigned int number)
{
    if (!event_port_is_valid(d, number))
        return -XEN_EINVAL;
    event_unmask_port(d, number);
    return 0;
}

static int run(struct domain *d, unsigned int command, union event_argument *op)
{
    switch (command) {
    case EVTCHNOP_unmask:
        return unmask(d, op->unmask.port);
    case EVTCHNOP_alloc_unbound:
        return alloc_unbound(d, &op->alloc_unbound);
    case EVTCHNOP_bind_interdomain:
        return bind_interdomain(d, &op->bind_interdomain);
    case EVTCHNOP_bind_virq:
        return give_port(port_bind_virq(d, op->bind_virq.virq, op->bind_virq.vcpu),
                         &op->bind_virq.port);
    case EVTCHNOP_bind_pirq:
        return give_port(port_bind_pirq(d, op->bind_pirq.pirq), &op->bind_pirq.port);
    case EVTCHNOP_bind_ipi:
        return give_port(port_bind_ipi(d, op->bind_ipi.vcpu), &op->bind_ipi.port);
    case EVTCHNOP_bind_vcpu:
        return port_move(d, op->bind_vcpu.port, op->bind_vcpu.vcpu);
    case EVTCHNOP_close:
        return port_close(d, op->close.port);
    case EVTCHNOP_status:
        return get_status(d, &op->status);
    case EVTCHNOP_reset:
        return reset(d, op->reset.dom);
    case EVTCHNOP_init_control:
        return fifo_init_control(d, &op->init_control);
    case EVTCHNOP_expand_array:
        return fifo_expand_array(d, as_mfn(op->expand_array.array_gfn));
    case EVTCHNOP_set_priority:
        return fifo_set_priority(d, op->set_priority.port, op->set_priority.priority);
    default:
        return -XEN_ENOSYS;
    }
}

static NOINLINE int run_other_than_send(struct domain *d, unsigned int command, gva_t address)
{
    union event_argument op;

    if (command >= ARRAY_SIZE(commands))
        return -XEN_ENOSYS;
    command = bounded_index(command, ARRAY_SIZE(commands));

    size_t size = commands[command].size;
    bool has_results = commands[command].has_results;

    /* Writing the argument back first refuses a read-only one before anything has changed. */
    if (copy_from_guest(&op, address, size) || (has_results && copy_to_guest(address, &op, size)))
        return -XEN_EFAULT;

    int error = run(d, command, &op);

    return !error && has_results ? copy_to_guest(address, &op, size) : error;
}

long do_event_channel_op(struct vcpu *v, unsigned long *args)
{
    unsigned int command = args[0];
    struct evtchn_send send;

    if (command != EVTCHNOP_send)
        return run_other_than_send(v->domain, command, as_gva(args[1]));
    if (copy_from_guest(&send, as_gva(args[1]), sizeof(send)))
        return -XEN_EFAULT;
    return port_send(v->domain, send.port);
}
