/* The simulated host: all that domains, the scheduler and timers call. Threads may act as CPUs. */
#include "sim_host.h"

#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/console/console.h"
#include "common/cpu.h"
#include "common/event/event.h"
#include "common/event/vcpu_timers.h"
#include "common/grant/grant.h"
#include "common/lifecycle/lifecycle.h"
#include "common/mem/heap.h"
#include "common/port/control_calls.h"
#include "common/port/guest_copy.h"
#include "common/port/guest_frames.h"
#include "common/port/power.h"
#include "common/port/processor.h"
#include "common/port/time.h"
#include "common/port/vcpu.h"
#include "test.h"

#define SIM_FRAMES 2048

#define COUNT(counter, change) __atomic_add_fetch(&(counter), change, __ATOMIC_SEQ_CST)

struct sim_host sim = { .allocations_left = -1 };
_Thread_local unsigned int sim_this_cpu;

static unsigned int sim_cpu_count;
static char memory[SIM_FRAMES][PAGE_SIZE] PAGE_ALIGNED;
static unsigned int frame_references[SIM_FRAMES];
char *direct_map = &memory[0][0];

void sim_start(unsigned int cpu_total)
{
    struct xen_domctl_createdomain config = { .max_vcpus = 1 };

    sim_cpu_count = cpu_total;
    for (unsigned int cpu = 0; cpu < cpu_total; cpu++) {
        sim.cpus[cpu].interrupt_at = NANOS_NEVER;
        timers_init_cpu(cpu);
        CHECK_EQ(sched_prepare_cpu(cpu), 0);
        sched_init_cpu(cpu);
    }
    CHECK_EQ(domain_create(0, &config, &dom0), 0);
    sim_run(0);
}

void sim_step(void)
{
    struct sim_cpu *cpu = &sim.cpus[sim_this_cpu];

    __atomic_store_n(&cpu->kicked, false, __ATOMIC_SEQ_CST);
    if (cpu->interrupt_at <= arch_now()) {
        cpu->interrupt_at = NANOS_NEVER;
        cpu->interrupts++;
        timers_interrupt();
    }
    while (schedule_is_due()) {
        schedule();
        domains_free_dead();
    }
}

void sim_run(nanos_t duration)
{
    nanos_t end = sim.now + duration;

    for (sim_step();; sim_step()) {
        nanos_t earliest = NANOS_NEVER;

        for (unsigned int cpu = 0; cpu < sim_cpu_count; cpu++) {
            nanos_t at = sim.cpus[cpu].kicked ? sim.now : sim.cpus[cpu].interrupt_at;

            if (at < earliest) {
                earliest = at;
                sim_this_cpu = cpu;
            }
        }
        if (earliest > end)
            break;
        sim.now = MAX(sim.now, earliest);
    }
    sim.now = end;
    sim_this_cpu = 0;
}

struct domain *sim_busy_domain(unsigned int vcpus)
{
    struct xen_domctl_createdomain config = { .max_vcpus = vcpus };
    struct domain *d;

    CHECK_EQ(domain_create(DOMID_INVALID, &config, &d), 0);
    for_each_vcpu (v, d) {
        v->initialised = true;
        vcpu_set_periodic_timer(v, 0);
        vcpu_set_up(v, true);
    }
    CHECK_EQ(domain_toolstack_unpause(d), 0);
    return d;
}

bool sim_is_running(const struct vcpu *v)
{
    return sim.cpus[vcpu_cpu(v)].loaded == v;
}

long sim_call(struct vcpu *v, long (*handler)(struct vcpu *, unsigned long *), unsigned long first,
              unsigned long second, unsigned long third)
{
    unsigned long args[HYPERCALL_ARGS] = { first, second, third };

    CHECK(sim_is_running(v));
    sim_this_cpu = vcpu_cpu(v);

    long result = handler(v, args);

    sim_run(0);
    return result;
}

long sim_domctl(const struct domain *d, uint32_t command, struct xen_domctl *op)
{
    unsigned long args[HYPERCALL_ARGS] = { (unsigned long)op };

    op->cmd = command;
    op->domain = d ? d->id : 0;
    op->interface_version = XEN_DOMCTL_INTERFACE_VERSION;

    /* dom0 is not really loaded, so it must not pass for the guest that is. */
    struct vcpu *loaded = sim.cpus[sim_this_cpu].loaded;

    sim.cpus[sim_this_cpu].loaded = dom0->vcpus[0];
    long result = do_domctl(dom0->vcpus[0], args);
    sim.cpus[sim_this_cpu].loaded = loaded;
    return result;
}

nanos_t sim_cpu_time(const struct domain *d)
{
    struct vcpu_runstate_info runstate;
    nanos_t total = 0;

    for_each_vcpu (v, d) {
        vcpu_get_runstate(v, &runstate);
        total += (nanos_t)runstate.time[RUNSTATE_running];
    }
    return total;
}

/* CPUs and time. */

struct cpu *this_cpu(void)
{
    return &cpus[sim_this_cpu];
}

uint64_t arch_cpu_physical_id(unsigned int cpu)
{
    return cpu;
}

void arch_spin_relax(void)
{
    sched_yield();
}

void arch_kick_cpu(unsigned int cpu)
{
    WRITE_ONCE(sim.cpus[cpu].kicked, true);
}

nanos_t arch_now(void)
{
    return LOAD_ACQUIRE(sim.now);
}

void arch_program_timer(nanos_t deadline)
{
    sim.cpus[sim_this_cpu].interrupt_at = deadline;
}

void arch_switch_vcpu(struct vcpu *from, struct vcpu *to)
{
    struct sim_cpu *cpu = &sim.cpus[sim_this_cpu];

    CHECK(from == cpu->loaded && from != to);
    for (unsigned int other = 0; other < sim_cpu_count; other++)
        CHECK(!to || READ_ONCE(sim.cpus[other].loaded) != to);
    if (from)
        vcpu_timers_unload(from);
    WRITE_ONCE(cpu->loaded, to);
    this_cpu()->vcpu = to;
    if (to)
        vcpu_timers_load(to);
    cpu->switches++;
}

void arch_reboot(void)
{
    panic("rebooted");
}

void arch_power_off(void)
{
    panic("powered off");
}

void reboot_after_crash(void)
{
    panic("rebooted after a crash");
}

/* Memory. */

static bool allocation_fails(void)
{
    return READ_ONCE(sim.allocations_left) >= 0 && sim.allocations_left-- == 0;
}

void *object_alloc(size_t size)
{
    if (allocation_fails())
        return NULL;
    COUNT(sim.objects, 1);
    return calloc(1, size);
}

void object_free(void *object)
{
    if (object)
        COUNT(sim.objects, -1);
    free(object);
}

int arch_frame_get(struct domain *d, mfn_t mfn, bool writable UNUSED)
{
    if (mfn >= SIM_FRAMES)
        return -XEN_EINVAL;
    if (COUNT(frame_references[mfn], 1) == 1)
        COUNT(sim.frames, 1);
    domain_hold(d);
    return 0;
}

void arch_frame_put(struct domain *d, mfn_t mfn, bool writable UNUSED)
{
    CHECK(READ_ONCE(frame_references[mfn]));
    if (COUNT(frame_references[mfn], -1) == 0)
        COUNT(sim.frames, -1);
    domain_put(d);
}

/* Only one thread creates domains. */
mfn_t arch_frame_alloc_shared(struct domain *d)
{
    mfn_t mfn = 0;

    if (allocation_fails())
        return INVALID_MFN;
    while (READ_ONCE(frame_references[mfn]))
        mfn++;
    CHECK_EQ(arch_frame_get(d, mfn, true), 0);
    memset(memory[mfn], 0, PAGE_SIZE);
    return mfn;
}

int copy_from_guest(void *to, gva_t from, size_t size)
{
    if (from)
        memcpy(to, (void *)from, size);
    return from || !size ? 0 : -XEN_EFAULT;
}

int copy_to_guest(gva_t to, const void *from, size_t size)
{
    if (to)
        memcpy((void *)to, from, size);
    return to || !size ? 0 : -XEN_EFAULT;
}

/* The other subsystems each hold one object, so that a missing destroy shows as a leak. */

int arch_domain_init(struct domain *d, const struct xen_domctl_createdomain *config UNUSED)
{
    d->pv = object_alloc(1);
    return d->pv ? 0 : -XEN_ENOMEM;
}

int arch_vcpu_init(struct vcpu *v)
{
    v->pv = object_alloc(1);
    return v->pv ? 0 : -XEN_ENOMEM;
}

int events_init(struct domain *d, unsigned int max_port UNUSED)
{
    d->events = object_alloc(1);
    return d->events ? 0 : -XEN_ENOMEM;
}

int grants_init(struct domain *d, int max_frames UNUSED, int max_maptrack_frames UNUSED)
{
    d->grants = object_alloc(1);
    return d->grants ? 0 : -XEN_ENOMEM;
}

int events_close_all(struct domain *d)
{
    CHECK(d->events && d->dying && domain_is_stopped(d));
    return 0;
}

int grants_release(struct domain *d)
{
    CHECK(d->grants && d->dying && domain_is_stopped(d));
    return 0;
}

int arch_domain_relinquish(struct domain *d)
{
    CHECK(d->pv && d->dying && domain_is_stopped(d));
    if (!sim.slow_rounds)
        return 0;
    sim.slow_rounds--;
    return -XEN_ERESTART;
}

void arch_vcpu_destroy(struct vcpu *v)
{
    object_free(v->pv);
}

void arch_domain_destroy(struct domain *d)
{
    object_free(d->pv);
}

void events_destroy(struct domain *d)
{
    object_free(d->events);
}

void grants_destroy(struct domain *d)
{
    object_free(d->grants);
}

int arch_vcpu_set_context(struct vcpu *v, const struct vcpu_guest_context *context UNUSED)
{
    CHECK(vcpu_is_stopped(v));
    v->initialised = true;
    return 0;
}

void arch_vcpu_get_context(struct vcpu *v, struct vcpu_guest_context *context UNUSED)
{
    CHECK(vcpu_is_stopped(v));
}

int arch_vcpu_reset(struct vcpu *v)
{
    CHECK(vcpu_is_stopped(v));
    return 0;
}

bool arch_domctl_needs_pause(const struct xen_domctl *op UNUSED)
{
    return false;
}

int arch_domctl(struct domain *d UNUSED, struct xen_domctl *op UNUSED)
{
    return -XEN_ENOSYS;
}

/* Events. */

bool arch_vcpu_has_upcall(const struct vcpu *v)
{
    return READ_ONCE(v->info->evtchn_upcall_pending) && !READ_ONCE(v->info->evtchn_upcall_mask);
}

void event_reassert(struct vcpu *v)
{
    WRITE_ONCE(v->info->evtchn_upcall_pending, 1);
    vcpu_kick(v);
}

void event_send_virq(struct vcpu *v, unsigned int virq)
{
    CHECK_EQ(virq, VIRQ_TIMER);
    COUNT(sim.timer_virqs, 1);
    vcpu_kick(v);
}

void event_send_global_virq(unsigned int virq)
{
    CHECK_EQ(virq, VIRQ_DOM_EXC);
    COUNT(sim.domain_virqs, 1);
}

bool event_port_is_valid(struct domain *d UNUSED, unsigned int port)
{
    return port == 1;
}

bool event_port_is_pending(struct domain *d UNUSED, unsigned int port UNUSED)
{
    return sim.port_is_pending;
}

/* The log keeps its last line. */

#define KEEP_LINE(pattern)                                                                         \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, pattern);                                                              \
        vsnprintf(sim.last_log, sizeof(sim.last_log), pattern, arguments);                         \
        va_end(arguments);                                                                         \
    } while (0)

void printk(const char *pattern, ...)
{
    KEEP_LINE(pattern);
}

void log_at(enum log_level level UNUSED, const char *pattern, ...)
{
    KEEP_LINE(pattern);
}

void log_guest(const struct domain *d UNUSED, const char *pattern, ...)
{
    KEEP_LINE(pattern);
}

/* What has no effect that these tests look at. */

void console_sync(void)
{
}

void arch_print_vcpu(struct vcpu *v UNUSED)
{
}

void arch_update_vcpu_time(struct vcpu *v UNUSED)
{
}

void arch_update_wallclock(struct domain *d UNUSED)
{
}

void arch_vcpu_info_moved(struct vcpu *v UNUSED)
{
}

void arch_vcpu_send_nmi(struct vcpu *v UNUSED)
{
}

void arch_mark_dirty(struct domain *d UNUSED, mfn_t mfn UNUSED)
{
}
