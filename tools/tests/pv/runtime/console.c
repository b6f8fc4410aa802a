/* The console of a guest that xl started, which xenconsoled serves. */
#include "runtime.h"

#include <io/console.h>

static volatile struct xencons_interface *console_ring(void)
{
    uint64_t pfn = machine_to_phys_mapping[start_info->console.domU.mfn];

    return (volatile struct xencons_interface *)(VIRT_BASE + pfn * PAGE_SIZE);
}

/*
 * Waits until dom0 has the text, since the guest's next step may be its last.  dom0 answers with an
 * event, which is taken here so that it does not arrive during a test.
 */
void console_write(const char *text, size_t length)
{
    volatile struct xencons_interface *ring = console_ring();
    evtchn_port_t port = start_info->console.domU.evtchn;
    struct sched_poll poll = { .ports.p = &port, .nr_ports = 1 };

    for (size_t i = 0; i < length; i++)
        ring->out[(ring->out_prod + i) % sizeof(ring->out)] = text[i];
    ring->out_prod += length;
    port_op(EVTCHNOP_send, port);
    do {
        poll.timeout = now() + SECOND;
        HYPERCALL(sched_op, SCHEDOP_poll, &poll);
        __atomic_fetch_and(&shared_info->evtchn_pending[0], ~BIT(port), __ATOMIC_SEQ_CST);
    } while (ring->out_cons != ring->out_prod);
}
