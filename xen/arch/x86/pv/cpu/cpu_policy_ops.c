/*
 * CPU policies as the toolstack reads and writes them: lists of leaves and MSRs. The lists go out
 * sorted, because libxenguest searches them, and a refused policy changes nothing.
 */
#include "arch/x86/pv/cpu/cpu_policy.h"
#include "arch/x86/pv/pv.h"
#include "common/console/console.h"
#include "common/port/guest_copy.h"

#include <xen/sysctl.h>

/* Four entries of basic[] are unused, because those leaves have subleaves. */
#define POLICY_LEAVES                                                                              \
    (offsetof(struct cpu_policy, arch_capabilities) / sizeof(struct cpuid_leaf) - 4)
#define POLICY_MSRS 2

/* The tools may describe every possible XSAVE component. */
#define XSTATE_SUBLEAVES   63
#define MAX_OFFERED_LEAVES (POLICY_LEAVES + XSTATE_SUBLEAVES)

/* Appends the leaves from `first` up to the first that no policy holds. */
static xen_cpuid_leaf_t *list_leaves(struct cpu_policy *policy, uint32_t first,
                                     xen_cpuid_leaf_t *out)
{
    for (uint32_t leaf = first; policy_leaf(policy, leaf, 0); leaf++) {
        bool indexed = leaf_has_subleaves(leaf);

        for (uint32_t sub = 0; indexed ? policy_leaf(policy, leaf, sub) != NULL : sub == 0; sub++) {
            const struct cpuid_leaf *value = policy_leaf(policy, leaf, sub);

            *out++ = (xen_cpuid_leaf_t){ leaf,     indexed ? sub : XEN_CPUID_NO_SUBLEAF,
                                         value->a, value->b,
                                         value->c, value->d };
        }
    }
    return out;
}

/* A null buffer asks for the count alone. */
static int copy_list(gva_t buffer, uint32_t *room, const void *items, uint32_t count, size_t size)
{
    if (buffer && *room < count)
        return -XEN_ENOBUFS;
    *room = count;
    return buffer ? copy_to_guest(buffer, items, count * size) : 0;
}

static int copy_policy_out(struct cpu_policy *policy, gva_t leaf_buffer, uint32_t *leaf_room,
                           gva_t msr_buffer, uint32_t *msr_room)
{
    static const uint32_t ranges[] = { 0, LEAF_HYPERVISOR, LEAF_HYPERVISOR + 0x100, LEAF_EXTENDED };
    const xen_msr_entry_t msrs[POLICY_MSRS] = {
        { .idx = MSR_PLATFORM_INFO, .val = policy->platform_info },
        { .idx = MSR_ARCH_CAPABILITIES, .val = policy_arch_capabilities(policy) },
    };
    xen_cpuid_leaf_t leaves[POLICY_LEAVES];
    xen_cpuid_leaf_t *end = leaves;
    int error;

    for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
        end = list_leaves(policy, ranges[i], end);
    ASSERT(end == leaves + POLICY_LEAVES);

    error = copy_list(leaf_buffer, leaf_room, leaves, POLICY_LEAVES, sizeof(leaves[0]));
    if (error)
        return error;
    return copy_list(msr_buffer, msr_room, msrs, POLICY_MSRS, sizeof(msrs[0]));
}

int cpu_policy_get(struct domain *d, struct xen_domctl_cpu_policy *op)
{
    return copy_policy_out(d->pv->policy, handle_gva(op->leaves), &op->nr_leaves,
                           handle_gva(op->msrs), &op->nr_msrs);
}

static int take_leaves(struct cpu_policy *policy, struct xen_domctl_cpu_policy *op)
{
    for (uint32_t i = 0; i < op->nr_leaves; i++) {
        xen_cpuid_leaf_t in;
        struct cpuid_leaf *slot;

        if (copy_from_guest(&in, handle_gva(op->leaves) + i * sizeof(in), sizeof(in)))
            return -XEN_EFAULT;
        /* The XSAVE layout always comes from the host. */
        if (in.leaf == LEAF_XSTATE && in.subleaf >= 2 && in.subleaf < XSTATE_SUBLEAVES)
            continue;

        slot = policy_leaf(policy, in.leaf, in.subleaf);
        if (!slot || (!leaf_has_subleaves(in.leaf) && in.subleaf != XEN_CPUID_NO_SUBLEAF)) {
            op->err_leaf = in.leaf;
            op->err_subleaf = in.subleaf;
            return -XEN_ERANGE;
        }
        *slot = (struct cpuid_leaf){ in.a, in.b, in.c, in.d };
    }
    return 0;
}

static int take_msrs(struct cpu_policy *policy, struct xen_domctl_cpu_policy *op)
{
    for (uint32_t i = 0; i < op->nr_msrs; i++) {
        xen_msr_entry_t in;

        if (copy_from_guest(&in, handle_gva(op->msrs) + i * sizeof(in), sizeof(in)))
            return -XEN_EFAULT;
        if (in.flags || (in.idx != MSR_PLATFORM_INFO && in.idx != MSR_ARCH_CAPABILITIES)) {
            op->err_msr = in.idx;
            return in.flags ? -XEN_EINVAL : -XEN_ERANGE;
        }
        if (in.idx == MSR_PLATFORM_INFO) {
            policy->platform_info = in.val;
        } else {
            policy->arch_capabilities[0] = (uint32_t)in.val;
            policy->arch_capabilities[1] = in.val >> 32;
        }
    }
    return 0;
}

int cpu_policy_set(struct domain *d, struct xen_domctl_cpu_policy *op)
{
    struct cpu_policy proposed = *d->pv->policy;
    struct policy_error refusal;
    int error;

    op->err_leaf = op->err_subleaf = op->err_msr = ~0U;
    if (op->nr_leaves > MAX_OFFERED_LEAVES || op->nr_msrs > POLICY_MSRS)
        return -XEN_E2BIG;
    /* A vCPU's state is checked against the policy when it is set, and never again. */
    for_each_vcpu (v, d)
        if (v->initialised)
            return -XEN_EEXIST;

    error = take_leaves(&proposed, op);
    if (!error)
        error = take_msrs(&proposed, op);
    if (error)
        return error;

    if (!cpu_policy_admit(&proposed, &refusal)) {
        op->err_leaf = refusal.leaf;
        op->err_subleaf = refusal.subleaf;
        op->err_msr = refusal.msr;
        log_guest(d, "needs a CPU feature that this host cannot give, in %s %#x",
                  refusal.msr == ~0U ? "CPUID leaf" : "MSR",
                  refusal.msr == ~0U ? refusal.leaf : refusal.msr);
        return -XEN_EINVAL;
    }
    *d->pv->policy = proposed;
    return 0;
}

int cpu_policy_get_system(struct xen_sysctl_cpu_policy *op)
{
    struct cpu_policy *policy;

    if (op->_rsvd)
        return -XEN_EINVAL;
    switch (op->index) {
    case XEN_SYSCTL_cpu_policy_raw:
    case XEN_SYSCTL_cpu_policy_host:
        policy = &host_policy;
        break;
    case XEN_SYSCTL_cpu_policy_pv_max:
        policy = &maximum_policy;
        break;
    case XEN_SYSCTL_cpu_policy_pv_default:
        policy = &default_policy;
        break;
    case XEN_SYSCTL_cpu_policy_hvm_max:
    case XEN_SYSCTL_cpu_policy_hvm_default:
        return -XEN_EOPNOTSUPP;
    default:
        return -XEN_EINVAL;
    }
    return copy_policy_out(policy, handle_gva(op->leaves), &op->nr_leaves, handle_gva(op->msrs),
                           &op->nr_msrs);
}

int cpu_policy_get_featureset(struct xen_sysctl_cpu_featureset *op)
{
    uint32_t room = op->nr_features;
    uint32_t words[FEATURE_WORDS];
    const struct cpu_policy *policy;

    op->nr_features = FEATURE_WORDS;
    if (!handle_gva(op->features))
        return 0;

    switch (op->index) {
    case XEN_SYSCTL_cpu_featureset_raw:
    case XEN_SYSCTL_cpu_featureset_host:
        policy = &host_policy;
        break;
    case XEN_SYSCTL_cpu_featureset_pv_max:
        policy = &maximum_policy;
        break;
    case XEN_SYSCTL_cpu_featureset_pv:
        policy = &default_policy;
        break;
    case XEN_SYSCTL_cpu_featureset_hvm:
    case XEN_SYSCTL_cpu_featureset_hvm_max:
        return -XEN_EOPNOTSUPP;
    default:
        return -XEN_EINVAL;
    }

    /* Older tools have fewer words, and use those that fit. */
    for (unsigned int word = 0; word < FEATURE_WORDS; word++)
        words[word] = policy_feature_word(policy, word);
    if (copy_to_guest(handle_gva(op->features), words, MIN(room, FEATURE_WORDS) * sizeof(words[0])))
        return -XEN_EFAULT;
    return room < FEATURE_WORDS ? -XEN_ENOBUFS : 0;
}
