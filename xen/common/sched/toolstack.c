/* The toolstack's view of scheduling: affinity, credit2's parameters, and the one pool, Pool-0. */
#include "common/sched/toolstack.h"
#include "common/console/console.h"
#include "common/port/guest_copy.h"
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
    cpu_set_intersect(&hard, &hard, &sched_cpus);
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

    if (request->cpupool_id != 0)
        return -XEN_ESRCH;
    if (request->sched_id != XEN_SCHEDULER_CREDIT2)
        return -XEN_EINVAL;

    switch (request->cmd) {
    case XEN_SYSCTL_SCHEDOP_getinfo:
        *limit = READ_ONCE(sched_ratelimit) / MICROSECONDS(1);
        return 0;
    case XEN_SYSCTL_SCHEDOP_putinfo:
        if (*limit &&
            (*limit < XEN_SYSCTL_SCHED_RATELIMIT_MIN || *limit > XEN_SYSCTL_SCHED_RATELIMIT_MAX))
            return -XEN_EINVAL;
        WRITE_ONCE(sched_ratelimit, MICROSECONDS(*limit));
        return 0;
    default:
        return -XEN_EINVAL;
    }
}

static int describe_pool(struct xen_sysctl_cpupool_op *request)
{
    if (request->cpupool_id != 0)
        return -XEN_ENOENT;

    request->sched_id = XEN_SCHEDULER_CREDIT2;
    request->n_dom = 0;
    for_each_domain (d)
        request->n_dom += !d->dying;
    return cpu_set_to_guest(&request->cpumap, &sched_cpus);
}

static int move_to_pool(struct domain *caller, const struct xen_sysctl_cpupool_op *request)
{
    struct domain *d;

    if (request->domid >= DOMID_FIRST_RESERVED || domain_get_target(caller, request->domid, &d))
        return -XEN_ESRCH;
    domain_put(d);
    return request->cpupool_id == 0 ? 0 : -XEN_ENOENT;
}

int sysctl_cpupool_op(struct domain *caller, struct xen_sysctl_cpupool_op *request)
{
    static const struct cpu_set no_cpus;

    switch (request->op) {
    case XEN_SYSCTL_CPUPOOL_OP_INFO:
        return describe_pool(request);
    case XEN_SYSCTL_CPUPOOL_OP_FREEINFO:
        return cpu_set_to_guest(&request->cpumap, &no_cpus);
    case XEN_SYSCTL_CPUPOOL_OP_MOVEDOMAIN:
        return move_to_pool(caller, request);
    case XEN_SYSCTL_CPUPOOL_OP_CREATE:
    case XEN_SYSCTL_CPUPOOL_OP_DESTROY:
    case XEN_SYSCTL_CPUPOOL_OP_ADDCPU:
    case XEN_SYSCTL_CPUPOOL_OP_RMCPU:
        log_at(LOG_WARNING, "Changing CPU pools is not supported: Pool-0 has every online CPU");
        return -XEN_EOPNOTSUPP;
    default:
        return -XEN_ENOSYS;
    }
}
