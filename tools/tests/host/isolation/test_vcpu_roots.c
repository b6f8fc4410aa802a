/* What a guest cannot see of its vCPUs' windows and flushes. */
#include "arch/x86/xpti/vcpu_roots.h"
#include "machine/guest.h"
#include "test.h"

/* They all map one page of zeros, so a write would give every domain a descriptor. */
TEST(unused_gdt_pages_are_not_writable_even_for_ring_0)
{
    machine_boot(1);

    const struct vcpu *v = guest_start(1, 1)->vcpus[0];

    for (unsigned int page = 0; page < WINDOW_ENTRY_PAGE; page++)
        CHECK_EQ(v->xpti->window.l1[page] & (PTE_PRESENT | PTE_WRITABLE | PTE_USER), PTE_PRESENT);
}

/* A creation that runs out of memory leaves such a vCPU. */
TEST(a_flush_passes_over_a_vcpu_without_roots)
{
    machine_boot(1);

    struct domain *d = guest_start(1, 2);
    uint64_t generation = d->vcpus[1]->xpti->tlb.generation;

    xpti_vcpu_destroy(d->vcpus[0]);
    xpti_flush_vcpus(d, NULL, FLUSH_EVERYTHING);
    CHECK(d->vcpus[1]->xpti->tlb.generation != generation);
}
