/*
 * A domain's nodes are those that the toolstack has chosen for it. If it has chosen none, they are
 * the nodes of the CPUs that its vCPUs prefer. Memory that the domain already has never moves.
 */
#include "common/control/node_affinity.h"

#include "common/console/console.h"
#include "common/console/debug_keys.h"
#include "common/mem/heap.h"
#include "common/port/vcpu.h"
#include "common/sched/pools.h"
#include "common/sched/sched.h"
#include "common/sched/toolstack.h"
#include "common/work.h"
#include "lib/string.h"

#include <xen/domctl.h>

/* What these cost for each vCPU, against the hypercall's budget of work. */
#define AFFINITY_CYCLES 200
#define MOVE_CYCLES     30000

static void add_preferred_cpus(const struct vcpu *v, struct cpu_set *preferred)
{
    const struct cpu_set *pool = &domain_pool(v->domain)->cpus;
    struct cpu_set hard, soft;

    vcpu_get_affinity(v, &hard, &soft);
    if (!cpu_set_intersect(&hard, &hard, pool))
        cpu_set_intersect(&hard, pool, pool);
    if (!cpu_set_intersect(&soft, &soft, &hard))
        soft = hard;
    for (unsigned int i = 0; i < ARRAY_SIZE(soft.bits); i++)
        preferred->bits[i] |= soft.bits[i];
}

static node_set_t node_affinity(const struct domain *d)
{
    node_set_t chosen = READ_ONCE(d->chosen_nodes);
    struct cpu_set preferred = { 0 };

    if (chosen)
        return chosen;
    for_each_vcpu (v, d)
        add_preferred_cpus(v, &preferred);
    work_spend(d->vcpu_count * AFFINITY_CYCLES);
    return nodes_of_cpus(&preferred);
}

void domain_update_placement(struct domain *d)
{
    if (nodes.count > 1)
        WRITE_ONCE(d->placement.nodes, nodes_with_memory_near(node_affinity(d)));
}

/* A toolstack places a domain only after creating it, by when its vCPUs have their pages. */
int domain_settle_on_nodes(struct domain *d)
{
    int result = 0;

    domain_update_placement(d);
    if (nodes.count == 1 || READ_ONCE(d->pages) || !domain_is_stopped(d))
        return 0;

    const struct placement *previous = placement_switch(&d->placement);

    spin_lock(&d->lock);
    for (unsigned int id = 0; id < d->vcpu_count && !result; id++) {
        if (!arch_vcpu_move_pages(d->vcpus[id]))
            continue;
        work_spend(MOVE_CYCLES);
        result = work_exhausted() ? -XEN_ERESTART : 0;
    }
    spin_unlock(&d->lock);
    placement_switch(previous);
    return result;
}

static void cpus_near(node_set_t chosen, struct cpu_set *result)
{
    node_set_t near = chosen ? 0 : all_nodes();

    for_each_node (node, chosen)
        near |= BIT(node_with_cpus_near(node));
    cpus_of_nodes(near, result);
}

/* A vCPU with no soft affinity of its own prefers the CPUs near the chosen nodes. */
static void choose_nodes(struct domain *d, node_set_t chosen)
{
    struct cpu_set before, after, anywhere, hard, soft;

    cpus_near(d->chosen_nodes, &before);
    cpus_near(chosen, &after);
    cpus_near(0, &anywhere);
    for_each_vcpu (v, d) {
        vcpu_get_affinity(v, &hard, &soft);
        if (!memcmp(&soft, &before, sizeof(soft)) || !memcmp(&soft, &anywhere, sizeof(soft)))
            vcpu_set_affinity(v, NULL, &after);
    }
    WRITE_ONCE(d->chosen_nodes, chosen);
    domain_update_placement(d);
}

/* A set of nodes travels as a set of CPUs does. */
int domctl_node_affinity(struct domain *d, const struct xen_domctl *op)
{
    const struct xenctl_bitmap *map = &op->u.nodeaffinity.nodemap;
    struct cpu_set set = { 0 };

    if (op->cmd == XEN_DOMCTL_getnodeaffinity) {
        set.bits[0] = node_affinity(d);
        return cpu_set_to_guest(map, &set);
    }
    if (cpu_set_from_guest(&set, map))
        return -XEN_EFAULT;

    node_set_t chosen = set.bits[0] & all_nodes();

    if (!chosen)
        return -XEN_EINVAL;
    choose_nodes(d, chosen == all_nodes() ? 0 : chosen);
    return 0;
}

static void show_nodes(void)
{
    for (unsigned int node = 0; node < nodes.count; node++)
        printk("Node %u: %lu KiB free of %lu KiB, and %lu KiB to scrub", node,
               heap_free_frames_on(BIT(node)) * PAGE_SIZE / KIB(1),
               heap_node_total_frames(node) * PAGE_SIZE / KIB(1),
               heap_node_dirty_frames(node) * PAGE_SIZE / KIB(1));
    for_each_domain (d)
        printk("  d%u: node mask %#lx, %s", d->id, node_affinity(d),
               READ_ONCE(d->chosen_nodes) ? "as chosen" : "by its vCPUs");
}
DEBUG_KEY('u', "show the NUMA nodes", show_nodes);
