/*
 * Lends a CPU's PCID slots to vCPUs, and takes them back: notes 3 to 5 of freshness.h.
 *
 * A vCPU keeps its PCID slot when it is unloaded, so one that sleeps and wakes on the same CPU
 * finds its TLB entries again. Nothing here flushes. A PCID slot that cannot be trusted is reported
 * as stale, and its new holder then owes a flush to each of its roots.
 */
#include "arch/x86/tlb/this_tlb.h"

/* The PCID slot that the vCPU had here before, or else each of them in turn. */
static unsigned int choose_pcid_slot(struct tlb_cpu *cpu, const struct tlb_vcpu *vcpu)
{
    for (unsigned int index = 0; index < PCID_SLOTS; index++) {
        if (cpu->pcid_slots[index].vcpu_id == vcpu->id)
            return index;
    }
    cpu->last_victim = (cpu->last_victim + 1) % PCID_SLOTS;
    return cpu->last_victim;
}

/* The TLB entries are fresh if this vCPU made them, and nobody flushed it while it was away. */
static bool claim(struct pcid_slot *pcid_slot, const struct tlb_vcpu *vcpu)
{
    uint64_t generation = READ_ONCE(vcpu->generation);
    bool fresh = pcid_slot->vcpu_id == vcpu->id && pcid_slot->generation == generation;

    *pcid_slot = (struct pcid_slot){ vcpu->id, vcpu->domain_id, generation };
    return fresh;
}

bool tlb_claim_pcid_slot(struct tlb_cpu *cpu, const struct tlb_vcpu *vcpu)
{
    cpu->loaded_pcid_slot = choose_pcid_slot(cpu, vcpu);
    return claim(&cpu->pcid_slots[cpu->loaded_pcid_slot], vcpu);
}

bool tlb_claim_global_pages(struct tlb_cpu *cpu, const struct tlb_vcpu *vcpu)
{
    return claim(&cpu->global_pages, vcpu);
}

static void take_back_unless_loaded(struct tlb_cpu *cpu, struct pcid_slot *pcid_slot,
                                    uint64_t domain_id)
{
    if (pcid_slot->domain_id == domain_id && (!cpu->vcpu || pcid_slot->vcpu_id != cpu->vcpu->id))
        pcid_slot->vcpu_id = 0;
}

/*
 * The sender of a shootdown saw some vCPU loaded here, and so left its generation alone. If that
 * vCPU has been unloaded since, its PCID slot looks fresh and is not. The request names only the
 * domain, so all of the domain's unloaded vCPUs lose theirs.
 */
void tlb_sweep(struct tlb_cpu *cpu, uint64_t domain_id)
{
    /* Only an unload can give a second sweep something to find, and tlb_unload() resets this. */
    if (cpu->swept_domain_id == domain_id)
        return;
    cpu->swept_domain_id = domain_id;
    for (unsigned int index = 0; index < PCID_SLOTS; index++)
        take_back_unless_loaded(cpu, &cpu->pcid_slots[index], domain_id);
    take_back_unless_loaded(cpu, &cpu->global_pages, domain_id);
}
