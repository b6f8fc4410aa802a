/* The debug keys that show domains, CPUs and memory. Each line is a snapshot of its own. */
#include "common/console/console.h"
#include "common/console/debug_keys.h"
#include "common/control/control.h"
#include "common/cpu.h"
#include "common/mem/heap.h"
#include "common/port/vcpu.h"
#include "common/sched/run_queue.h"

static const char *const runstate_names[] = {
    [RUNSTATE_running] = "running",
    [RUNSTATE_runnable] = "waiting",
    [RUNSTATE_blocked] = "blocked",
    [RUNSTATE_offline] = "paused",
};

static void show_vcpu(const struct vcpu *v)
{
    struct vcpu_runstate_info runstate;

    vcpu_get_runstate(v, &runstate);
    printk("  d%uv%u: %s on CPU %u, %u pauses, ran %lu ms, waited %lu ms", v->domain->id, v->id,
           vcpu_is_up(v) ? runstate_names[runstate.state] : "down", vcpu_cpu(v),
           READ_ONCE(v->sched->pauses), runstate.time[RUNSTATE_running] / MILLISECONDS(1),
           runstate.time[RUNSTATE_runnable] / MILLISECONDS(1));
}

static void show_domains(void)
{
    for_each_domain (d) {
        struct xen_domctl_getdomaininfo info;
        unsigned int weight, cap;

        domain_get_info(d, &info);
        sched_get_share(d, &weight, &cap);
        printk("Domain %u: %lu of %lu pages, %u references, weight %u, cap %u%s%s%s", d->id,
               info.tot_pages, info.max_pages, READ_ONCE(d->references) - 1, weight, cap,
               info.flags & XEN_DOMINF_paused ? ", paused" : "",
               info.flags & XEN_DOMINF_shutdown ? ", shut down" : "",
               READ_ONCE(d->dying) ? ", dying" : "");
        for_each_vcpu (v, d)
            show_vcpu(v);
    }
}
DEBUG_KEY('q', "show domains and their vCPUs", show_domains);

static void show_queued(const struct sched_vcpu *sv, const char *verb)
{
    printk("  d%uv%u %s, with %ld%% of a CPU lately", sv->vcpu->domain->id, sv->vcpu->id, verb,
           sv->usage * 100 / SCHED_MEMORY);
}

static void show_run_queues(void)
{
    for_each_cpu (cpu, &sched_cpus) {
        struct run_queue *queue = cpus[cpu].run_queue;

        printk("CPU %u: idle for %ld ms in all", cpu, sched_idle_time(cpu) / MILLISECONDS(1));
        spin_lock(&queue->lock);
        if (queue->current)
            show_queued(queue->current, "runs");
        list_for_each (link, &queue->waiters)
            show_queued(sched_waiter_at(link), "waits");
        spin_unlock(&queue->lock);
    }
}
DEBUG_KEY('r', "show the run queues", show_run_queues);

static void show_registers(void)
{
    for_each_cpu (cpu, &sched_cpus) {
        struct run_queue *queue = cpus[cpu].run_queue;

        /* The lock keeps the running vCPU, and so its domain, from going away. */
        spin_lock(&queue->lock);
        printk("CPU %u %s", cpu, queue->current ? "runs:" : "is idle");
        if (queue->current)
            arch_print_vcpu(queue->current->vcpu);
        spin_unlock(&queue->lock);
    }
}
DEBUG_KEY('d', "show the registers of the running vCPUs", show_registers);

static void show_memory(void)
{
    printk("Memory: %lu KiB free of %lu KiB", heap_free_frames() * PAGE_SIZE / KIB(1),
           heap_total_frames() * PAGE_SIZE / KIB(1));
    for_each_domain (d)
        printk("  d%u: %lu KiB, and %lu KiB claimed", d->id,
               READ_ONCE(d->pages) * PAGE_SIZE / KIB(1),
               READ_ONCE(d->claimed_pages) * PAGE_SIZE / KIB(1));
}
DEBUG_KEY('m', "show the use of memory", show_memory);
