/* What events call in the rest of the hypervisor. Only dom0 has an interrupt, number 0. */
#include "channel_script.h"
#include "common/port/device_events.h"
#include "common/sched/sched.h"

struct domain *dom0;
bool woken[SCRIPT_GUESTS];

void vcpu_kick(struct vcpu *v)
{
    woken[v->domain->id] = true;
}

void domain_wake_pollers(struct domain *d)
{
    woken[d->id] = true;
}

int arch_pirq_bind(struct domain *d, unsigned int pirq, unsigned int port UNUSED,
                   struct vcpu *v UNUSED)
{
    CHECK(d->controls_domains);
    return pirq ? -XEN_EINVAL : 0;
}

void arch_pirq_unbind(struct domain *d, unsigned int pirq)
{
    CHECK(d->controls_domains && !pirq);
}

void arch_pirq_move(struct domain *d, unsigned int pirq, struct vcpu *v)
{
    CHECK(d->controls_domains && !pirq && v->domain == d);
}
