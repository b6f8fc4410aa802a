/*
 * Delivering events, and the two-level ABI. A domain's shared memory is touched only for a
 * port that is locked and in use, so nothing reaches it once events_close_all() is done. The
 * guest may change that memory at any time: it is only ever tested and set, never looped on.
 */
#include "common/event/port.h"
#include "common/sched/sched.h"

/*
 * The guest clears the byte before it scans, so only a change from 0 needs a kick. The exchange is
 * also the fence that vcpu_kick() needs.
 */
void wakeup_set_upcall(struct wakeup *wakeup, struct vcpu *v)
{
    if (!__atomic_exchange_n(&READ_ONCE(v->info)->evtchn_upcall_pending, 1, __ATOMIC_SEQ_CST))
        wakeup->kick = v;
}

void wakeup_finish(struct domain *d, const struct wakeup *wakeup)
{
    if (wakeup->kick)
        vcpu_kick(wakeup->kick);
    if (wakeup->pending_port)
        domain_wake_pollers(d, wakeup->pending_port);
}

static void two_level_notify(struct domain *d, const struct port *port, struct wakeup *wakeup)
{
    struct vcpu *v = d->vcpus[port->vcpu];

    if (!bitmap_set_atomic(&READ_ONCE(v->info)->evtchn_pending_sel, port->number / 64))
        wakeup_set_upcall(wakeup, v);
}

static void two_level_set_pending(struct domain *d, const struct port *port, struct wakeup *wakeup)
{
    if (bitmap_set_atomic(d->shared->evtchn_pending, port->number))
        return;
    wakeup->pending_port = port->number;
    if (!bitmap_test(d->shared->evtchn_mask, port->number))
        two_level_notify(d, port, wakeup);
}

static void two_level_unmask(struct domain *d, const struct port *port, struct wakeup *wakeup)
{
    if (bitmap_clear_atomic(d->shared->evtchn_mask, port->number) &&
        bitmap_test(d->shared->evtchn_pending, port->number))
        two_level_notify(d, port, wakeup);
}

/* The port is in use, or NULL. */
static void raise_and_unlock(struct domain *d, struct port *port, struct port_locked locked)
{
    struct wakeup wakeup = { 0 };

    if (port && READ_ONCE(d->events->fifo))
        fifo_set_pending(d, port, &wakeup);
    else if (port)
        two_level_set_pending(d, port, &wakeup);
    port_unlock(d, locked);
    wakeup_finish(d, &wakeup);
}

void port_raise(struct domain *d, struct port *port)
{
    struct port_locked locked = port_lock(d, port);

    raise_and_unlock(d, port->state == PORT_FREE ? NULL : port, locked);
}

void port_clear_pending(struct domain *d, struct port *port)
{
    if (d->events->fifo)
        fifo_clear_pending(d, port);
    else
        bitmap_clear_atomic(d->shared->evtchn_pending, port->number);
}

/* An IPI stays in its domain, and so needs no send lock. */
static int send_ipi(struct domain *d, struct port *port)
{
    struct port_locked locked = port_lock(d, port);
    bool bound = port->state == PORT_IPI;

    raise_and_unlock(d, bound ? port : NULL, locked);
    return bound ? 0 : -XEN_EINVAL;
}

int port_send(struct domain *d, unsigned int number)
{
    struct port *port = port_find(d, number);
    int error = 0;

    if (!port)
        return -XEN_EINVAL;
    if (READ_ONCE(port->state) == PORT_IPI)
        return send_ipi(d, port);

    sched_note_signal();
    spin_lock(port_send_lock(d, port));

    enum port_state state = LOAD_ACQUIRE(port->state);

    if (likely(state == PORT_INTERDOMAIN))
        port_raise(port->peer, port->peer_port);
    else if (state != PORT_UNBOUND)
        error = -XEN_EINVAL;
    spin_unlock(port_send_lock(d, port));
    return error;
}

void event_send_virq(struct vcpu *v, unsigned int virq)
{
    struct port *port = READ_ONCE(v->events->virqs[virq]);

    if (!port)
        return;

    struct port_locked locked = port_lock(v->domain, port);

    raise_and_unlock(v->domain, READ_ONCE(v->events->virqs[virq]) == port ? port : NULL, locked);
}

void event_send_global_virq(unsigned int virq)
{
    if (dom0)
        event_send_virq(dom0->vcpus[0], virq);
}

void event_send_port(struct domain *d, unsigned int number)
{
    struct port *port = port_find(d, number);

    if (port)
        port_raise(d, port);
}

bool event_port_is_valid(struct domain *d, unsigned int number)
{
    return port_find(d, number);
}

bool event_port_is_pending(struct domain *d, unsigned int number)
{
    const struct port *port = port_find(d, number);
    bool pending = false;

    if (!port)
        return false;

    struct port_locked locked = port_lock(d, port);

    if (port->state != PORT_FREE)
        pending = READ_ONCE(d->events->fifo) ? fifo_test(d, port, EVTCHN_FIFO_PENDING)
                                             : bitmap_test(d->shared->evtchn_pending, port->number);
    port_unlock(d, locked);
    return pending;
}

void event_unmask_port(struct domain *d, unsigned int number)
{
    struct port *port = port_find(d, number);
    struct wakeup wakeup = { 0 };

    if (!port)
        return;

    struct port_locked locked = port_lock(d, port);

    if (port->state != PORT_FREE) {
        if (READ_ONCE(d->events->fifo))
            fifo_unmask(d, port, &wakeup);
        else
            two_level_unmask(d, port, &wakeup);
    }
    port_unlock(d, locked);
    wakeup_finish(d, &wakeup);
}

/* Taking the lock also waits out any delivery that still uses the old vcpu_info. */
void event_reassert(struct vcpu *v)
{
    struct wakeup wakeup = { 0 };

    spin_lock(&v->events->queue_lock);
    WRITE_ONCE(v->info->evtchn_pending_sel, ~0UL);
    wakeup_set_upcall(&wakeup, v);
    spin_unlock(&v->events->queue_lock);
    wakeup_finish(v->domain, &wakeup);
}
