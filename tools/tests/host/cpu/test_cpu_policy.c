/* CPU policies: what guests get by default, and what the toolstack may change. */
#include <string.h>

#include "arch/x86/pv/cpu/cpu_policy.h"
#include "arch/x86/pv/cpu/cpu_policy_ops.h"
#include "arch/x86/pv/cpu/cpuid.h"
#include "arch/x86/pv/cpu/fpu.h"
#include "arch/x86/pv/cpu/guest_msrs.h"
#include "cpu/vcpus.h"
#include "test.h"

#include <xen/sysctl.h>

#define has(cpu_policy, name) cpuid_has(&(cpu_policy)->cpuid, FEATURE(name))

static xen_cpuid_leaf_t leaves[128];
static xen_msr_entry_t msrs[2];
static struct xen_domctl_cpu_policy op;

/* Also reads the new domain's policy into op, as the toolstack does before it edits. */
static struct vcpu *start(enum cpu_model model)
{
    struct vcpu *v;

    boot_as(model);
    v = make_vcpu(false);
    CHECK_EQ(arch_vcpu_reset(v), 0); /* A CPU policy is set before any context. */
    op = (struct xen_domctl_cpu_policy){ .nr_leaves = 128, .nr_msrs = 2 };
    op.leaves.p = leaves;
    op.msrs.p = msrs;
    CHECK_EQ(cpu_policy_get(v->domain, &op), 0);
    return v;
}

static xen_cpuid_leaf_t *listed(uint32_t leaf)
{
    xen_cpuid_leaf_t *entry = leaves;

    while (entry->leaf != leaf)
        CHECK(++entry < leaves + op.nr_leaves);
    return entry;
}

#define bit_of(name) ((uint32_t)BIT(FEATURE(name) % 32))

TEST(default_hides_what_a_pv_guest_cannot_use)
{
    const struct cpu_policy *p = start(SKYLAKE)->domain->pv->cpu_policy;

    CHECK(has(p, AVX2) && has(p, FSGSBASE) && has(p, SSBD) && has(p, HYPERVISOR));
    CHECK(!has(p, PCID) && !has(p, INVPCID) && !has(p, SMEP) && !has(p, SMAP));
    CHECK(!has(p, HLE) && !has(p, RTM) && !has(p, PSE) && !has(p, PGE) && !has(p, PAGE1GB));
    CHECK_EQ(p->cpuid.basic[0].a, 0xd);
    CHECK_EQ(p->cpuid.basic[1].b, 0x00100800);
    CHECK_EQ(p->cpuid.basic[6].a, 0);
}

TEST(only_dom0_sees_an_invariant_tsc_by_default)
{
    CHECK(!has(start(HASWELL)->domain->pv->cpu_policy, ITSC));
    CHECK(has(make_vcpu(true)->domain->pv->cpu_policy, ITSC));
}

TEST(leaves_are_listed_in_order)
{
    start(CASCADE_LAKE);
    for (uint32_t i = 1; i < op.nr_leaves; i++)
        CHECK(leaves[i - 1].leaf < leaves[i].leaf ||
              (leaves[i - 1].leaf == leaves[i].leaf && leaves[i - 1].subleaf < leaves[i].subleaf));
    CHECK(msrs[0].idx < msrs[1].idx);
}

static void check_round_trip(enum cpu_model model)
{
    struct domain *d = start(model)->domain;

    CHECK_EQ(cpu_policy_set(d, &op), 0);
    CHECK_EQ(
        memcmp(d->pv->cpu_policy, &default_cpu_policy, offsetof(struct cpu_policy, relaxed_msrs)),
        0);
}

TEST(intel_policy_survives_a_round_trip)
{
    check_round_trip(CASCADE_LAKE);
}

TEST(amd_policy_survives_a_round_trip)
{
    check_round_trip(ZEN_2);
    CHECK(default_cpu_policy.cpuid.extended[1].d & bit_of(FPU));
}

TEST(hiding_avx_hides_what_needs_it_and_its_state)
{
    struct vcpu *v = start(CASCADE_LAKE);

    CHECK_EQ(guest_cpuid(v, LEAF_XSTATE, 0).c, 2688);
    listed(1)->c &= ~bit_of(AVX);
    CHECK_EQ(cpu_policy_set(v->domain, &op), 0);
    CHECK_EQ(guest_cpuid(v, 1, 0).c & (bit_of(AVX) | bit_of(FMA)), 0);
    CHECK_EQ(guest_cpuid(v, 7, 0).b & (bit_of(AVX2) | bit_of(AVX512F) | bit_of(AVX512BW)), 0);
    CHECK_EQ(guest_cpuid(v, LEAF_XSTATE, 0).a, XSTATE_LEGACY);
    CHECK_EQ(guest_cpuid(v, LEAF_XSTATE, 0).c, 576);
    CHECK(!fpu_set_xcr0(v, XSTATE_LEGACY | XSTATE_AVX));
}

TEST(missing_feature_is_refused_and_changes_nothing)
{
    struct vcpu *v = start(HASWELL);

    listed(1)->c &= ~bit_of(FMA);
    listed(7)->b |= bit_of(AVX512F) | bit_of(SHA) | BIT(22);
    CHECK_EQ(cpu_policy_set(v->domain, &op), -XEN_EINVAL);
    CHECK_EQ(op.err_leaf, 7);
    CHECK_EQ(op.err_subleaf, 0);
    CHECK(has(v->domain->pv->cpu_policy, FMA));
    CHECK(logged("has avx512f, bit 22, sha, and so") && logged("CPUID leaf 0x7"));
}

TEST(host_feature_that_pv_cannot_use_is_refused)
{
    struct vcpu *v = start(HASWELL);

    listed(1)->c |= bit_of(PCID);
    CHECK_EQ(cpu_policy_set(v->domain, &op), -XEN_EINVAL);
}

TEST(false_promise_of_immunity_is_refused)
{
    struct vcpu *v = start(HASWELL);

    msrs[1].val = bit_of(MDS_NO);
    CHECK_EQ(cpu_policy_set(v->domain, &op), -XEN_EINVAL);
    CHECK_EQ(op.err_msr, MSR_ARCH_CAPABILITIES);
}

TEST(guest_from_xen_keeps_its_tsx_and_its_warnings)
{
    struct vcpu *v = start(SKYLAKE);

    listed(1)->c |= bit_of(OSXSAVE);
    listed(1)->d |= bit_of(HTT);
    listed(7)->b |= bit_of(RTM);
    msrs[1].val = bit_of(RSBA) | bit_of(RFDS_NO);
    CHECK_EQ(cpu_policy_set(v->domain, &op), 0);
    CHECK(has(v->domain->pv->cpu_policy, RTM) && has(v->domain->pv->cpu_policy, RSBA));
}

TEST(malformed_lists_are_refused)
{
    struct vcpu *v = start(HASWELL);

    leaves[0].leaf = 0x80000022;
    CHECK_EQ(cpu_policy_set(v->domain, &op), -XEN_ERANGE);
    CHECK_EQ(op.err_leaf, 0x80000022);
    CHECK(logged("unknown CPUID leaf 0x80000022"));
    op.nr_leaves = 0;
    msrs[0].idx = MSR_EFER;
    CHECK_EQ(cpu_policy_set(v->domain, &op), -XEN_ERANGE);
    op.nr_leaves = ~0U;
    CHECK_EQ(cpu_policy_set(v->domain, &op), -XEN_E2BIG);
    op.nr_leaves = 3;
    CHECK_EQ(cpu_policy_get(v->domain, &op), -XEN_ENOBUFS);
}

TEST(policy_is_fixed_once_a_vcpu_has_a_context)
{
    struct vcpu *v = start(HASWELL);

    v->initialised = true;
    CHECK_EQ(cpu_policy_set(v->domain, &op), -XEN_EEXIST);
}

TEST(short_featureset_gets_the_words_that_fit)
{
    uint32_t words[2];
    struct xen_sysctl_cpu_featureset query = { .index = XEN_SYSCTL_cpu_featureset_host,
                                               .nr_features = 2 };

    start(HASWELL);
    query.features.p = words;
    CHECK_EQ(cpu_policy_get_featureset(&query), -XEN_ENOBUFS);
    CHECK_EQ(query.nr_features, FEATURE_WORDS);
    CHECK(words[1] & bit_of(PCID));
    query.index = XEN_SYSCTL_cpu_featureset_hvm;
    CHECK_EQ(cpu_policy_get_featureset(&query), -XEN_EOPNOTSUPP);
}

TEST(xens_signature_is_at_one_base_only)
{
    struct vcpu *v = start(HASWELL);
    struct cpuid_leaf signature = guest_cpuid(v, 0x40000000, 0);

    CHECK_EQ(memcmp(&signature.b, "XenVMMXenVMM", 12), 0);
    CHECK(signature.a >= 0x40000005);
    CHECK_EQ(guest_cpuid(v, 0x40000001, 0).a, 0x40011);
    CHECK_EQ(guest_cpuid(v, 0x40000003, 0).c, 2000000);
    CHECK_EQ(guest_cpuid(v, 0x40000005, 0).b, 24); /* 16 MiB of RAM */
    signature = guest_cpuid(v, 0x40000100, 0);
    CHECK_EQ(memcmp(&signature.b, "XenolithXPTI", 12), 0);
    CHECK_EQ(guest_cpuid(v, 0x40000200, 0).b, 0);
    CHECK_EQ(guest_cpuid(v, 0xffffffff, 0xffffffff).a, 0);
}

TEST(cpuid_faulting_is_used_where_the_cpu_has_it)
{
    start(SKYLAKE);
    CHECK(host_faults_cpuid());
    CHECK_EQ(cpu_msr(0x140)->value, 1);
}

TEST(unknown_msr_reads_as_zero_until_the_guest_has_a_gp_handler)
{
    struct vcpu *v = start(ZEN_2);
    uint64_t value = 1;

    cpu_msr(0xc0010112)->value = 0x7f000000;
    CHECK(guest_read_msr(v, 0xc0010112, &value));
    CHECK_EQ(value, 0);
    CHECK(logged("MSR 0xc0010112 before it has a #GP handler"));
    CHECK(!guest_write_msr(v, 0xc0010112, 0));

    cpu_msr(0xc0010113)->faults = true;
    CHECK(!guest_read_msr(v, 0xc0010113, &value));
    CHECK(!guest_read_msr(v, MSR_HYPERV_TSC_RATE, &value));

    v->pv->traps[VECTOR_GP].address = 0x1000;
    CHECK(!guest_read_msr(v, 0xc0010112, &value));
}
