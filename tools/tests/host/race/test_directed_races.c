/*
 * Two CPUs do one thing each, and every way in which one can overtake the other is tried. These are
 * the races that a fence settles, and others whose window is too narrow for chance to find soon.
 *
 * One domain has a vCPU on each CPU. CPU 0 mostly acts on `target`, the vCPU of CPU 1.
 */
#include "race/interleave.h"

#include "arch/x86/tlb/tlb.h"
#include "arch/x86/xpti/vcpu_roots.h"
#include "common/domain/table.h"
#include "common/event/event.h"
#include "common/event/port.h"
#include "common/event/vcpu_timers.h"
#include "common/mem/node_heap.h"
#include "common/port/vcpu.h"
#include "common/sched/sched.h"
#include "machine/guest.h"
#include "machine/parts.h"
#include "test.h"

#include <xen/sched.h>

#define PLAYERS   2
#define SPARE_CPU 2
#define DOOMED    1
#define SOON      MICROSECONDS(10)

static struct vcpu *target;

static void (*parts[PLAYERS])(void), (*check_outcome)(void);

static void pin(struct vcpu *v, unsigned int cpu)
{
    CHECK_EQ(vcpu_set_affinity(v, &(struct cpu_set){ { BIT(cpu) } }, NULL), 0);
}

static void boot(void)
{
    machine.frames = RACE_FRAMES;
    machine_boot(RACE_CPUS);
    machine.shares_test_memory = true;
    target = guest_start(0, RACE_CPUS)->vcpus[1];
    for_each_vcpu (v, dom0)
        pin(v, v->id);
    machine_run(0);
}

static void play(unsigned int cpu)
{
    if (cpu < race_seed())
        race_pass();
    if (cpu >= PLAYERS)
        return;
    parts[cpu]();

    /* The last stores may linger too. */
    race_point(true);
}

static void trial(void)
{
    race_run(play, cpu_step);
    machine_run(0);
    check_outcome();
}

static void explore(void (*on_cpu_0)(void), void (*on_cpu_1)(void), void (*check)(void))
{
    parts[0] = on_cpu_0;
    parts[1] = on_cpu_1;
    check_outcome = check;
    machine_settle();
    race_explore_each_preemption(trial, PLAYERS);
}

/* The guest on this CPU makes a hypercall. */
static void call(unsigned long number, unsigned long a0, unsigned long a1, unsigned long a2)
{
    struct cpu_regs *regs = &this_cpu()->vcpu->pv->regs;

    regs->rax = number;
    regs->hypercall_args[0] = a0;
    regs->hypercall_args[1] = a1;
    regs->hypercall_args[2] = a2;
    cpu_take_syscall();
}

/* What happens to the target. */

static void block(void)
{
    call(__HYPERVISOR_sched_op, SCHEDOP_block, 0, 0);
}

static void unpause(void)
{
    cpu_enter(this_cpu()->id);
    vcpu_unpause(target);
    cpu_leave();
}

static void move_to_spare_cpu(void)
{
    cpu_enter(this_cpu()->id);
    pin(target, SPARE_CPU);
    cpu_leave();
}

/* Flushes. */

static mfn_t new_frame;

static void boot_for_flushes(void)
{
    boot();
    CHECK_EQ(target->xpti->tlb.tlb_mode, TLB_TAGGED);
    new_frame = guest_add_frame(dom0);
}

/* The caller is left out of the flush, since a real INVPCID would be a fence. */
static void remap_and_flush_target(void)
{
    unsigned long vcpus = BIT(target->id);

    call(__HYPERVISOR_update_va_mapping, GUEST_DATA, pte_make(new_frame, PTE_PRESENT),
         (unsigned long)&vcpus | UVMF_INVLPG);
}

static void check_target_has_only_the_new_frame(void)
{
    unsigned int translations = 0;

    vcpu_kick(target);
    guest_take_cpu(target);

    const struct fake_tlb *tlb = fake_tlb_fill();

    for (const struct fake_tlb_entry *e = tlb->entries; e < tlb->entries + tlb->count; e++) {
        if (e->level == 1 && gva_value(e->address) == GUEST_DATA) {
            CHECK(mfn_equal(e->mfn, new_frame));
            translations++;
        }
    }
    CHECK(translations);
}

TEST(a_flush_reaches_a_vcpu_that_is_being_loaded)
{
    boot_for_flushes();
    vcpu_pause(target);
    explore(remap_and_flush_target, unpause, check_target_has_only_the_new_frame);
}

TEST(a_flush_reaches_a_vcpu_that_is_being_unloaded)
{
    boot_for_flushes();
    explore(remap_and_flush_target, block, check_target_has_only_the_new_frame);
}

TEST(a_flush_reaches_a_vcpu_that_moves)
{
    boot_for_flushes();
    vcpu_pause(dom0->vcpus[SPARE_CPU]);
    explore(remap_and_flush_target, move_to_spare_cpu, check_target_has_only_the_new_frame);
}

static void look_for_requests(void)
{
    cpu_enter(this_cpu()->id);
    tlb_serve_requests();
}

/* The flag outlives a request that is served before its sender has announced it. */
TEST(a_flush_reaches_a_cpu_that_has_just_looked_for_requests)
{
    boot_for_flushes();
    machine_settle();
    cpus[1].tlb->has_requests = true;
    explore(remap_and_flush_target, look_for_requests, check_target_has_only_the_new_frame);
}

/* Wake-ups. */

static evtchn_port_t sent_port, polled_port;

static void boot_for_events(void)
{
    boot();
    sent_port = port_bind_virq(dom0, VIRQ_TIMER, target->id);
    target->info->evtchn_upcall_mask = 0;
}

static void send_event(void)
{
    cpu_enter(this_cpu()->id);
    event_send_port(dom0, sent_port);
}

static void send_nmi(void)
{
    cpu_enter(this_cpu()->id);
    arch_vcpu_send_nmi(target);
}

static void poll_one_port(void)
{
    struct sched_poll request = { .ports.p = &polled_port, .nr_ports = 1 };

    call(__HYPERVISOR_sched_op, SCHEDOP_poll, (unsigned long)&request, 0);
}

static void check_target_runs_with_nothing_to_take(void)
{
    CHECK(guest_is_running(target));
    CHECK(!arch_vcpu_has_upcall(target));
}

TEST(an_event_reaches_a_vcpu_that_blocks)
{
    boot_for_events();
    target->info->evtchn_upcall_mask = 1;
    explore(send_event, block, check_target_runs_with_nothing_to_take);
}

TEST(an_event_reaches_a_vcpu_that_is_being_loaded)
{
    boot_for_events();
    vcpu_pause(target);
    explore(send_event, unpause, check_target_runs_with_nothing_to_take);
}

/* A guest that has taken its upcall already would not go on to wait for it. */
static void poll_unless_interrupted(void)
{
    if (!target->info->evtchn_upcall_mask)
        poll_one_port();
}

static void block_unless_interrupted(void)
{
    if (!target->pv->in_nmi)
        block();
}

TEST(an_event_reaches_a_vcpu_that_polls_another_port)
{
    boot_for_events();
    polled_port = port_bind_virq(dom0, VIRQ_DEBUG, target->id);
    explore(send_event, poll_unless_interrupted, check_target_runs_with_nothing_to_take);
}

TEST(a_masked_event_reaches_a_vcpu_that_polls_its_port)
{
    boot_for_events();
    polled_port = sent_port;
    bitmap_set(dom0->shared->evtchn_mask, sent_port);
    explore(send_event, poll_one_port, check_target_runs_with_nothing_to_take);
}

TEST(an_nmi_reaches_a_vcpu_that_blocks)
{
    const struct trap_info handlers[] = {
        { .vector = VECTOR_NMI, .cs = FLAT_KERNEL_CS, .address = GUEST_EVENT_CALLBACK },
        { 0 },
    };

    boot();
    CHECK_EQ(HYPERCALL(target, set_trap_table, (unsigned long)handlers), 0);
    explore(send_nmi, block_unless_interrupted, check_target_runs_with_nothing_to_take);
}

static void free_a_frame(void)
{
    cpu_enter(this_cpu()->id);
    heap_free(new_frame, 0);
}

static void check_heap_is_clean(void)
{
    CHECK_EQ(node_heaps[0].dirty_frames, 0);
}

TEST(a_cpu_that_falls_idle_scrubs_a_frame_that_is_freed_meanwhile)
{
    boot();
    new_frame = heap_alloc(0, ANY_ADDRESS);

    /* This finds every CPU busy, and so leaves no sleeper. */
    heap_release_scrubbers();
    heap_scrub_all();
    explore(free_a_frame, block, check_heap_is_clean);
}

/* Pausing. */

static void pause_target(void)
{
    cpu_enter(this_cpu()->id);
    vcpu_pause(target);
}

static void check_target_is_stopped(void)
{
    CHECK(vcpu_is_stopped(target));
    vcpu_unpause(target);
    machine_run(0);
    CHECK(cpus[SPARE_CPU].vcpu == target);
}

TEST(a_pause_stops_a_vcpu_that_moves)
{
    boot();
    vcpu_pause(dom0->vcpus[SPARE_CPU]);
    explore(pause_target, move_to_spare_cpu, check_target_is_stopped);
}

/* Timers. */

static struct timer timer;
static unsigned int expiries;
static bool is_killed;

static void note_expiry(struct timer *expired UNUSED)
{
    race_point(true);
    CHECK(!is_killed);
    expiries++;
}

/* The queues' own code is never preempted, so a change under the wrong lock would do no harm. */
WRAP(void, priority_queue_remove, struct priority_queue *queue, struct priority_node *node)
{
    CHECK(node != &timer.node || queue == &cpus[timer.cpu].timers.timers);
    real_priority_queue_remove(queue, node);
}

static void set_timer(void)
{
    cpu_enter(this_cpu()->id);
    timer_set(&timer, machine.now + SOON);
}

static void boot_with_timer_on(unsigned int cpu)
{
    boot();
    cpu_select(cpu);
    timer_init(&timer, note_expiry);
    set_timer();
}

static void kill_timer(void)
{
    cpu_enter(this_cpu()->id);
    timer_kill(&timer);
    is_killed = true;
}

static void let_timer_expire(void)
{
    machine.now += 2 * SOON;
    cpu_step();
}

static void check_timer_stays_dead(void)
{
    set_timer();
    machine_run(2 * SOON);
    CHECK(expiries <= 1);
}

TEST(no_callback_runs_after_its_timer_is_killed)
{
    boot_with_timer_on(1);
    explore(kill_timer, let_timer_expire, check_timer_stays_dead);
}

static void check_timer_expires_once(void)
{
    machine_run(2 * SOON);
    CHECK_EQ(expiries, 1);
}

TEST(a_timer_that_two_cpus_set_expires_once)
{
    boot_with_timer_on(SPARE_CPU);
    explore(set_timer, set_timer, check_timer_expires_once);
}

/* A domain's end. */

static struct domain *doomed;

static void drop_last_reference(void)
{
    cpu_enter(this_cpu()->id);
    domain_put(doomed);
    cpu_leave();
}

static void look_up_and_let_timer_expire(void)
{
    cpu_enter(this_cpu()->id);

    struct domain *d = domain_get(DOOMED);

    if (d)
        domain_put(d);
    let_timer_expire();
}

static void check_domain_is_gone(void)
{
    CHECK_EQ(domain_take_id(DOOMED), DOOMED);
}

TEST(neither_a_look_up_nor_a_timer_reaches_a_freed_domain)
{
    const struct xen_domctl_createdomain config = guest_config(1);

    boot();
    doomed = guest_build(DOOMED, &config);
    domain_hold(doomed);
    guest_destroy(doomed);
    cpu_enter(1);
    vcpu_set_singleshot_timer(doomed->vcpus[0], machine.now + SOON);
    explore(drop_last_reference, look_up_and_let_timer_expire, check_domain_is_gone);
}
