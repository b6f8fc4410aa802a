/* Flushes in terms of domains and vCPUs. */
#include "arch/x86/xpti/vcpu_roots.h"
#include "common/cpu.h"
#include "common/domain/domain.h"
#include "common/port/guest_frames.h"
#include "common/work.h"
#include "lib/assert.h"

/* A guest can cause a flush with every item of a batch, so each counts as work. */
#define VCPU_CYCLES 100
#define IPI_CYCLES  4000

void flush_local(struct vcpu *v, gva_t address)
{
    ASSERT(v == this_cpu()->vcpu);
    tlb_flush_loaded(address);
}

void flush_vcpus(struct domain *d, const unsigned long *vcpus, gva_t address)
{
    struct shootdown shootdown;

    shootdown_begin(&shootdown, d->xpti->id, address);
    for_each_vcpu (v, d) {
        /* A domain whose creation failed may have a vCPU that was never set up. */
        if (v->xpti && (!vcpus || bitmap_test(vcpus, v->id)))
            shootdown_add(&shootdown, &v->xpti->tlb);
    }
    shootdown_finish(&shootdown);
    work_spend(d->vcpu_count * VCPU_CYCLES + (shootdown.target_count ? IPI_CYCLES : 0));
}

void flush_domain(struct domain *d)
{
    flush_vcpus(d, NULL, FLUSH_EVERYTHING);
    d->xpti->epoch++;
    d->xpti->domain_flushes++;
}

uint32_t flush_epoch(const struct domain *d)
{
    return d->xpti->epoch;
}

void arch_flush_domain(struct domain *d)
{
    flush_vcpus(d, NULL, FLUSH_EVERYTHING);
}

struct walk_cache *xpti_walk_cache(struct vcpu *v)
{
    return &v->xpti->entry->tlb.walked;
}
