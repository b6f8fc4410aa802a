/* The fake machine itself: it must be strict where the other tests rely on that. */
#include "arch/x86/pv/guest_state.h"
#include "common/port/time.h"
#include "common/sched/sched.h"
#include "machine/guest.h"
#include "test.h"

#include <xen/vcpu.h>
#include <xen/version.h>

static struct vcpu *start(unsigned int cpu_total, unsigned int vcpus)
{
    machine_boot(cpu_total);

    struct domain *d = guest_start(1, vcpus);

    machine_run(0);
    return d->vcpus[0];
}

static bool tlb_holds(unsigned int cpu, unsigned long address)
{
    cpu_select(cpu);

    const struct fake_tlb *tlb = fake_tlb_fill();

    for (size_t i = 0; i < tlb->count; i++) {
        if (tlb->entries[i].level == 1 && gva_value(tlb->entries[i].address) == address)
            return true;
    }
    return false;
}

TEST(an_amd_machine_boots_and_takes_a_hypercall)
{
    cpu_choose_model(ZEN_2);
    CHECK_EQ(HYPERCALL(start(4, 1), xen_version, XENVER_version), 4 << 16 | 17);
    CHECK(logged("CPUs: 4"));
    CHECK_EQ(arch_now(), 0);
}

TEST(arguments_go_through_the_guests_tables)
{
    struct vcpu *v = start(1, 1);
    char own[XEN_EXTRAVERSION_LEN];

    CHECK_EQ(HYPERCALL(v, xen_version, XENVER_extraversion, GUEST_DATA), 0);
    CHECK_EQ(HYPERCALL(v, xen_version, XENVER_extraversion, (unsigned long)own), -XEN_EFAULT);
    machine.shares_test_memory = true;
    CHECK_EQ(HYPERCALL(v, xen_version, XENVER_extraversion, (unsigned long)own), 0);
    CHECK(own[0]);
    CHECK_STR(guest_memory(v, GUEST_DATA), own);
}

TEST(another_cpus_tlb_keeps_an_entry_until_it_is_shot_down)
{
    struct vcpu *v = start(3, 3)->domain->vcpus[1], *other = v->domain->vcpus[2];

    CHECK(tlb_holds(vcpu_cpu(other), GUEST_DATA));
    CHECK_EQ(HYPERCALL(v, update_va_mapping, GUEST_DATA, 0, UVMF_INVLPG | UVMF_LOCAL), 0);
    CHECK(!tlb_holds(vcpu_cpu(v), GUEST_DATA) && tlb_holds(vcpu_cpu(other), GUEST_DATA));
    CHECK_EQ(HYPERCALL(v, update_va_mapping, GUEST_DATA, 0, UVMF_INVLPG | UVMF_ALL), 0);
    CHECK(!tlb_holds(vcpu_cpu(other), GUEST_DATA));
}

TEST(a_vcpu_that_waits_for_a_cpu_can_make_a_hypercall)
{
    struct vcpu *v = start(1, 3)->domain->vcpus[2];

    CHECK(!guest_is_running(v));
    CHECK_EQ(HYPERCALL(v, vcpu_op, VCPUOP_is_up, 0), 1);
    CHECK(guest_is_running(v));
}

TEST(a_trap_reaches_the_guests_handler)
{
    struct vcpu *v = start(1, 1);

    v->pv->traps[VECTOR_PF].address = GUEST_BASE + 0x400;
    guest_page_fault(v, as_gva(BAD_ADDRESS), 0);
    CHECK_EQ(v->pv->regs.rip, GUEST_BASE + 0x400);
    CHECK_EQ(v->info->arch.cr2, BAD_ADDRESS);
}

TEST(a_lock_that_nobody_will_release_stops_the_machine)
{
    static struct spinlock lock = { .next_ticket = 1 };

    machine_boot(2);
    CHECK(PANICS(spin_lock(&lock)));
    CHECK_STR(panic_message, "a CPU spins, and nothing could end its wait");
}
