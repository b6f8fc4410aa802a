/* The debug key that logs every domain's grants in use, and how many it has mapped. */
#include "common/console/console.h"
#include "common/console/debug_keys.h"
#include "common/grant/grant_state.h"

#define DUMPED_GRANTS 32

static void print_pinned_grants(const struct domain *d)
{
    const struct grant_domain *grants = d->grants;
    unsigned int pinned = 0;

    for (grant_ref_t ref = 0; ref < grants->frame_count * GRANTS_PER_FRAME; ref++) {
        const struct active_grant *active = active_grant_at(grants, ref);

        if (active->pins && pinned++ < DUMPED_GRANTS)
            printk("  grant %u: frame %#x to d%u, %u pins, %u of them writable", ref, active->frame,
                   active->grantee, active->pins, active->write_pins);
    }
    printk("  %u grants in use", pinned);
}

static void dump_grant_tables(void)
{
    struct domain *d;

    for (unsigned int id = 0; (d = domain_get_from(id)); domain_put(d)) {
        id = d->id + 1;
        spin_lock(&d->grants->lock);
        printk("Grant table of d%u: version 1, %u of %u frames", d->id, d->grants->frame_count,
               d->grants->max_frames);
        print_pinned_grants(d);
        printk("  %u mappings of grants, in %lu of %u maptrack frames",
               grant_count_handles(d->grants), d->grants->handle_count / HANDLES_PER_FRAME,
               d->grants->max_handle_frames);
        spin_unlock(&d->grants->lock);
    }
}
DEBUG_KEY('g', "print grant table usage", dump_grant_tables);
