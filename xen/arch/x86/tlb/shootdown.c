/*
 * Flushes vCPUs that may be on other CPUs. A vCPU that is not loaded gets a new generation and no
 * IPI. For the others the sender waits, even if they are in the hypervisor, whose walker may hold a
 * translation. Serving takes no lock, so two CPUs that wait for each other cannot deadlock.
 */
#include "arch/x86/hw/hw.h"
#include "arch/x86/tlb/tlb.h"
#include "common/cpu.h"

void shootdown_begin(struct shootdown *shootdown, uint64_t domain_id, unsigned long address)
{
    shootdown->domain_id = domain_id;
    shootdown->address = address;
    shootdown->target_count = 0;
}

void shootdown_add(struct shootdown *shootdown, struct tlb_vcpu *vcpu)
{
    unsigned int cpu;

    if (vcpu == this_cpu()->tlb->vcpu) {
        tlb_flush_loaded(shootdown->address);
        return;
    }

    /* A load that follows this read, wherever it is, must see the changed tables. */
    FULL_FENCE();
    cpu = READ_ONCE(vcpu->cpu);
    if (cpu == TLB_NOT_LOADED) {
        /* Pairs with tlb_load(): either it sees this generation, or we see its CPU. */
        __atomic_add_fetch(&vcpu->generation, 1, __ATOMIC_SEQ_CST);
        cpu = READ_ONCE(vcpu->cpu);
    }
    if (cpu != TLB_NOT_LOADED)
        shootdown->targets[shootdown->target_count++] = cpu;
}

void shootdown_finish(struct shootdown *shootdown)
{
    struct cpu *self = this_cpu();

    if (!shootdown->target_count)
        return;

    self->tlb->request_domain_id = shootdown->domain_id;
    self->tlb->request_address = shootdown->address;
    for (unsigned int i = 0; i < shootdown->target_count; i++) {
        unsigned int cpu = shootdown->targets[i];

        bitmap_set_atomic(cpus[cpu].tlb->requesters.bits, self->id);
        STORE_RELEASE(cpus[cpu].tlb->has_requests, true);
        hw_send_ipi(cpu, VECTOR_KICK);
    }
    for (unsigned int i = 0; i < shootdown->target_count; i++) {
        while (bitmap_test(cpus[shootdown->targets[i]].tlb->requesters.bits, self->id)) {
            tlb_serve_requests();
            hw_pause();
        }
    }
}

static void forget_unless_loaded(struct tlb_cpu *cpu, struct pcid_slot *slot, uint64_t domain_id)
{
    if (slot->domain_id == domain_id && (!cpu->vcpu || slot->vcpu_id != cpu->vcpu->id))
        slot->vcpu_id = 0;
}

static void serve(struct tlb_cpu *cpu, uint64_t domain_id, unsigned long address)
{
    if (cpu->vcpu && cpu->vcpu->domain_id == domain_id) {
        cpu->vcpu->counters.shootdowns++;
        tlb_flush_loaded(address);
    }

    /* The vCPU that the sender saw here may have been unloaded since. */
    if (cpu->swept_domain_id == domain_id)
        return;
    cpu->swept_domain_id = domain_id;
    for (unsigned int slot = 0; slot < PCID_SLOTS; slot++)
        forget_unless_loaded(cpu, &cpu->slots[slot], domain_id);
    forget_unless_loaded(cpu, &cpu->global_pages, domain_id);
}

void tlb_serve_requests(void)
{
    struct cpu *self = this_cpu();
    struct tlb_cpu *cpu = self->tlb;

    /* A CPU that is still starting may spin for a lock. */
    if (!cpu || !READ_ONCE(cpu->has_requests))
        return;

    WRITE_ONCE(cpu->has_requests, false);
    FULL_FENCE();
    for (unsigned int word = 0; word < ARRAY_SIZE(cpu->requesters.bits); word++) {
        for (uint64_t bits = LOAD_ACQUIRE(cpu->requesters.bits[word]); bits; bits &= bits - 1) {
            unsigned int sender = word * 64 + __builtin_ctzl(bits);

            serve(cpu, cpus[sender].tlb->request_domain_id, cpus[sender].tlb->request_address);
            bitmap_clear_atomic(cpu->requesters.bits, sender);
        }
    }
}
