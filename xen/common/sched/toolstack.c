/* The toolstack's view of scheduling: affinity, credit2's parameters, and CPU pools. */
#include "common/sched/toolstack.h"
#include "common/console/console.h"
#include "common/port/guest_copy.h"
#include "common/sched/pools.h"
#include "common/sched/sched.h"

/* Far beyond any host, and small enough to clear in one go. */
#define MAX_BITMAP_BITS (8 * PAGE_SIZE)

static void keep_first_bits(struct cpu_set *set, unsigned int count)
{
    for (unsigned int bit = count; bit < MAX_CPUS; bit++)
        bitmap_clear(set->bits, bit);
}

int cpu_set_from_guest(struct cpu_set *set, const struct xenctl_bitmap *bitmap)
{
    unsigned int bits = MIN(bitmap->nr_bits, MAX_CPUS);

    *set = (struct cpu_set){ 0 };
    if (copy_from_guest(set, handle_gva(bitmap->bitmap), DIV_ROUND_UP(bits, 8)))
        return -XEN_EFAULT;
    keep_first_bits(set, bits);
    return 0;
}

int cpu_set_to_guest(const struct xenctl_bitmap *bitmap, const struct cpu_set *set)
{
    struct cpu_set piece = *set;

    if (bitmap->nr_bits > MAX_BITMAP_BITS)
        return -XEN_EINVAL;

    size_t size = DIV_ROUND_UP(bitmap->nr_bits, 8);

    keep_first_bits(&piece, bitmap->nr_bits);
    for (size_t done = 0; done < size; done += sizeof(piece)) {
        if (copy_to_guest(gva_add(handle_gva(bitmap->bitmap), done), &piece,
                          MIN(size - done, sizeof(piece))))
            return -XEN_EFAULT;
        piece = (struct cpu_set){ 0 };
    }
    return 0;
}

/* The toolstack names at least one of the two sets, and gives a buffer for each that it names. */
static bool is_well_formed(const struct xen_domctl_vcpuaffinity *request)
{
    bool hard = request->flags & XEN_VCPUAFFINITY_HARD;
    bool soft = request->flags & XEN_VCPUAFFINITY_SOFT;

    return (hard || soft) && (!hard || !gva_is_null(handle_gva(request->cpumap_hard.bitmap))) &&
           (!soft || !gva_is_null(handle_gva(request->cpumap_soft.bitmap)));
}

static int give_affinity(const struct xen_domctl_vcpuaffinity *request, const struct cpu_set *hard,
                         const struct cpu_set *soft)
{
    int result = 0;

    if (request->flags & XEN_VCPUAFFINITY_HARD)
        result = cpu_set_to_guest(&request->cpumap_hard, hard);
    if (result == 0 && (request->flags & XEN_VCPUAFFINITY_SOFT))
        result = cpu_set_to_guest(&request->cpumap_soft, soft);
    return result;
}

int domctl_get_vcpu_affinity(struct vcpu *v, const struct xen_domctl_vcpuaffinity *request)
{
    struct cpu_set hard, soft;

    if (!is_well_formed(request))
        return -XEN_EINVAL;
    vcpu_get_affinity(v, &hard, &soft);
    return give_affinity(request, &hard, &soft);
}

/* Answers with the CPUs that the vCPU can really use. */
int domctl_set_vcpu_affinity(struct vcpu *v, const struct xen_domctl_vcpuaffinity *request)
{
    bool sets_hard = request->flags & XEN_VCPUAFFINITY_HARD;
    bool sets_soft = request->flags & XEN_VCPUAFFINITY_SOFT;
    struct cpu_set hard, soft;

    if (request->flags == XEN_VCPUAFFINITY_FORCE)
        return vcpu_override_pin(v, -1);
    if (!is_well_formed(request))
        return -XEN_EINVAL;
    if ((sets_hard && cpu_set_from_guest(&hard, &request->cpumap_hard)) ||
        (sets_soft && cpu_set_from_guest(&soft, &request->cpumap_soft)))
        return -XEN_EFAULT;
    if (request->flags & XEN_VCPUAFFINITY_FORCE)
        vcpu_override_pin(v, -1);

    int result = vcpu_set_affinity(v, sets_hard ? &hard : NULL, sets_soft ? &soft : NULL);

    if (result)
        return result;
    vcpu_get_affinity(v, &hard, &soft);
    cpu_set_intersect(&hard, &hard, &domain_pool(v->domain)->cpus);
    cpu_set_intersect(&soft, &soft, &hard);
    return give_affinity(request, &hard, &soft);
}

int domctl_scheduler_op(struct domain *d, struct xen_domctl_scheduler_op *request)
{
    struct xen_domctl_sched_credit2 *share = &request->u.credit2;
    unsigned int weight, cap;

    if (request->sched_id != XEN_SCHEDULER_CREDIT2)
        return -XEN_EINVAL;

    sched_get_share(d, &weight, &cap);
    switch (request->cmd) {
    case XEN_DOMCTL_SCHEDOP_getinfo:
        share->weight = weight;
        share->cap = cap;
        return 0;
    case XEN_DOMCTL_SCHEDOP_putinfo:
        if (share->cap > 100 * d->vcpu_count)
            return -XEN_EINVAL;
        sched_set_share(d, share->weight ? share->weight : weight, share->cap);
        return 0;
    default:
        return -XEN_EINVAL;
    }
}

int sysctl_scheduler_op(struct xen_sysctl_scheduler_op *request)
{
    uint32_t *limit = &request->u.sched_credit2.ratelimit_us;
    struct cpu_pool *pool = pool_find(request->cpupool_id);

    if (!pool)
        return -XEN_ESRCH;
    if (request->sched_id != XEN_SCHEDULER_CREDIT2)
        return -XEN_EINVAL;

    switch (request->cmd) {
    case XEN_SYSCTL_SCHEDOP_getinfo:
        *limit = READ_ONCE(pool->ratelimit) / MICROSECONDS(1);
        return 0;
    case XEN_SYSCTL_SCHEDOP_putinfo:
        if (!sched_is_ratelimit(*limit))
            return -XEN_EINVAL;
        WRITE_ONCE(pool->ratelimit, MICROSECONDS(*limit));
        return 0;
    default:
        return -XEN_EINVAL;
    }
}

static int create_pool(struct xen_sysctl_cpupool_op *request)
{
    if (request->sched_id != XEN_SCHEDULER_CREDIT2) {
        log_at(LOG_WARNING, "Cannot create a CPU pool: its scheduler must be credit2");
        return -XEN_ENOENT;
    }
    return pool_create(&request->cpupool_id);
}

/* The toolstack lists the pools by asking for the first at or above each id. */
static int describe_pool(struct xen_sysctl_cpupool_op *request)
{
    const struct cpu_pool *pool = pool_find_from(request->cpupool_id);

    if (!pool)
        return -XEN_ENOENT;
    request->cpupool_id = pool->id;
    request->sched_id = XEN_SCHEDULER_CREDIT2;
    request->n_dom = pool_domain_count(pool);
    return cpu_set_to_guest(&request->cpumap, &pool->cpus);
}

static int move_to_pool(struct domain *caller, uint32_t id, struct cpu_pool *pool)
{
    struct domain *d;

    if (id >= DOMID_FIRST_RESERVED || domain_get_target(caller, id, &d))
        return -XEN_ESRCH;

    int result = pool ? domain_move_to_pool(d, pool) : -XEN_ENOENT;

    domain_put(d);
    return result;
}

int sysctl_cpupool_op(struct domain *caller, struct xen_sysctl_cpupool_op *request)
{
    struct cpu_pool *pool = pool_find(request->cpupool_id);
    struct cpu_set free;

    switch (request->op) {
    case XEN_SYSCTL_CPUPOOL_OP_CREATE:
        return create_pool(request);
    case XEN_SYSCTL_CPUPOOL_OP_DESTROY:
        return pool ? pool_destroy(pool) : -XEN_ENOENT;
    case XEN_SYSCTL_CPUPOOL_OP_INFO:
        return describe_pool(request);
    case XEN_SYSCTL_CPUPOOL_OP_ADDCPU:
        return pool ? pool_add_cpu(pool, request->cpu) : -XEN_ENOENT;
    case XEN_SYSCTL_CPUPOOL_OP_RMCPU:
        return pool ? pool_remove_cpu(pool, request->cpu) : -XEN_ENOENT;
    case XEN_SYSCTL_CPUPOOL_OP_MOVEDOMAIN:
        return move_to_pool(caller, request->domid, pool);
    case XEN_SYSCTL_CPUPOOL_OP_FREEINFO:
        pool_get_free_cpus(&free);
        return cpu_set_to_guest(&request->cpumap, &free);
    default:
        return -XEN_ENOSYS;
    }
}
