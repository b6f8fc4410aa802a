/*
 * get_domain_state, by which xenstored follows the domains from 4.21 on. It describes the domain
 * named, or for DOMID_INVALID one that has changed since it was last described in that way.
 */
#include "common/control/releases/releases.h"
#include "common/domain/table.h"
#include "lib/string.h"

#define STATE_EXISTS    BIT(0)
#define STATE_SHUT_DOWN BIT(1)
#define STATE_DYING     BIT(2)
#define STATE_DEAD      BIT(3)

#define ROLE_CONTROL  BIT(0)
#define ROLE_HARDWARE BIT(1)
#define ROLE_XENSTORE BIT(2)

struct domain_state {
    uint16_t state;
    uint16_t roles;
    uint32_t must_be_zero;
    uint64_t unique_id;
};

static struct domain_state describe(struct domain *d)
{
    struct domain_state answer = { .state = STATE_EXISTS, .unique_id = d->unique_id };

    /* xenstored finds its own domain by these. There are no stub domains for it to run in. */
    if (d->controls_domains)
        answer.roles |= ROLE_CONTROL | ROLE_XENSTORE;
    if (d->owns_hardware)
        answer.roles |= ROLE_HARDWARE;

    spin_lock(&d->lock);
    if (d->shutdown.complete)
        answer.state |= STATE_SHUT_DOWN;
    if (d->dying)
        answer.state |= d->shared ? STATE_DYING : STATE_DEAD;
    spin_unlock(&d->lock);
    return answer;
}

int domctl_get_domain_state(struct xen_domctl *op)
{
    bool wants_changed = op->domain == DOMID_INVALID;
    struct domain_state answer;

    memcpy(&answer, op->u.pad, sizeof(answer));
    if (answer.must_be_zero)
        return -XEN_EINVAL;
    if (wants_changed && !domain_take_changed(&op->domain))
        return -XEN_ENOENT;

    struct domain *d = domain_get(op->domain);

    if (d) {
        answer = describe(d);
        domain_put(d);
    } else if (wants_changed) {
        /* The change is that it has gone. */
        answer = (struct domain_state){ 0 };
    } else {
        return -XEN_ESRCH;
    }
    memcpy(op->u.pad, &answer, sizeof(answer));
    return 0;
}
