/* The debug key that lists event channels. */
#include "common/console/console.h"
#include "common/console/debug_keys.h"
#include "common/event/port.h"
#include "lib/format.h"

/* Interrupts are off while a key is handled. */
#define MAX_PORTS_SHOWN 1024

static void describe_binding(const struct port *port, char *text, size_t size)
{
    if (port->state == PORT_UNBOUND)
        format(text, size, "unbound, for d%u", port->remote_id);
    else if (port->state == PORT_INTERDOMAIN)
        format(text, size, "d%u port %u", port->remote_id, port->peer_port->number);
    else if (port->state == PORT_PIRQ)
        format(text, size, "PIRQ %u", port->pirq);
    else if (port->state == PORT_VIRQ)
        format(text, size, "VIRQ %u", port->virq);
    else
        format(text, size, "IPI");
}

static void show_port(struct domain *d, const struct port *port)
{
    bool pending = event_port_is_pending(d, port->number);
    char binding[32];

    bool masked = d->events->fifo ? fifo_test(d, port, EVTCHN_FIFO_MASKED)
                                  : bitmap_test(d->shared->evtchn_mask, port->number);

    describe_binding(port, binding, sizeof(binding));
    printk("  %5u: vCPU %u, %s%s%s", port->number, port->vcpu, binding, pending ? ", pending" : "",
           masked ? ", masked" : "");
}

static void show_domain(struct domain *d)
{
    struct event_domain *events = d->events;
    unsigned int shown = 0;

    spin_lock(&events->binding_lock);
    printk("d%u: %s events, %u ports in use", d->id, events->fifo ? "FIFO" : "two-level",
           events->ports_in_use);
    for (unsigned int number = 1; number < events->port_count && shown < MAX_PORTS_SHOWN;
         number++) {
        const struct port *port = port_find(d, number);

        if (port && port->state != PORT_FREE) {
            show_port(d, port);
            shown++;
        }
    }
    if (shown < events->ports_in_use)
        printk("  and %u more", events->ports_in_use - shown);
    spin_unlock(&events->binding_lock);
}

static void show_event_channels(void)
{
    for_each_domain (d)
        show_domain(d);
}
DEBUG_KEY('e', "show event channels", show_event_channels);
