/* Notes which domains the events wake. Their vCPUs never block, so nothing else would show it. */
#include "channels/channel_script.h"

bool woken[SCRIPT_GUESTS];

WRAP(void, vcpu_kick, struct vcpu *v)
{
    woken[v->domain->id] = true;
    real_vcpu_kick(v);
}

WRAP(void, domain_wake_pollers, struct domain *d, unsigned int port)
{
    woken[d->id] = true;
    real_domain_wake_pollers(d, port);
}
