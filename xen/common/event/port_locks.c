/*
 * Which queue locks a port needs: that of its vCPU, and under the FIFO ABI also that of the vCPU
 * whose queue it last joined, since it may still be the tail there. Nearly always those are one.
 */
#include "common/event/port.h"

static struct spinlock *queue_lock(const struct domain *d, unsigned int vcpu)
{
    return &d->vcpus[vcpu]->events->queue_lock;
}

static struct port_locked pair_of(unsigned int one, unsigned int other)
{
    return (struct port_locked){ MIN(one, other), MAX(one, other) };
}

static struct port_locked locks_needed(const struct domain *d, const struct port *port)
{
    unsigned int vcpu = READ_ONCE(port->vcpu);

    return pair_of(vcpu, READ_ONCE(d->events->fifo) ? READ_ONCE(port->linked_vcpu) : vcpu);
}

static void lock_queues(struct domain *d, struct port_locked wanted)
{
    spin_lock(queue_lock(d, wanted.low));
    if (unlikely(wanted.high != wanted.low))
        spin_lock(queue_lock(d, wanted.high));
}

void port_unlock(struct domain *d, struct port_locked locked)
{
    if (unlikely(locked.high != locked.low))
        spin_unlock(queue_lock(d, locked.high));
    spin_unlock(queue_lock(d, locked.low));
}

/* Merely retrying would let a guest that moves its port without pause hold up the sender. */
static COLD struct port_locked lock_while_still(struct domain *d, const struct port *port)
{
    spin_lock(&d->events->move_lock);

    /* Now a delivery can only make the two vCPUs one, which needs no other lock. */
    struct port_locked locked = locks_needed(d, port);

    lock_queues(d, locked);
    spin_unlock(&d->events->move_lock);
    return locked;
}

struct port_locked port_lock(struct domain *d, const struct port *port)
{
    struct port_locked locked = locks_needed(d, port);

    lock_queues(d, locked);

    struct port_locked needed = locks_needed(d, port);

    if (likely(needed.low == locked.low && needed.high == locked.high))
        return locked;
    port_unlock(d, locked);
    return lock_while_still(d, port);
}

/* Whoever has the port locked holds its vCPU's lock, so that one keeps them all out. */
void port_set_vcpu(struct domain *d, struct port *port, unsigned int vcpu)
{
    struct spinlock *old_lock = queue_lock(d, port->vcpu);

    spin_lock(&d->events->move_lock);
    spin_lock(old_lock);
    WRITE_ONCE(port->vcpu, vcpu);
    spin_unlock(old_lock);
    spin_unlock(&d->events->move_lock);
}

void events_await_deliveries(struct domain *d)
{
    for_each_vcpu (v, d) {
        spin_lock(&v->events->queue_lock);
        spin_unlock(&v->events->queue_lock);
    }
}
