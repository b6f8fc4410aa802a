/*
 * The MSRs that a guest may use; any other raises #GP. A guest's value reaches the CPU only for the
 * segment bases, TSC_AUX, the breakpoint masks and the speculation controls, and is checked first.
 */
#include "arch/x86/cpu/defences.h"
#include "arch/x86/platform/platform.h"
#include "arch/x86/pv/cpu/cpu_policy.h"
#include "arch/x86/pv/cpu/cpu_state.h"
#include "arch/x86/pv/hypercall/hypercalls.h"
#include "arch/x86/pv/pv.h"
#include "common/cpu.h"
#include "common/mem/heap.h"
#include "common/port/guest_copy.h"
#include "common/port/guest_frames.h"

#include <xen/domctl.h>

#define APIC_BASE_ENABLED            0xfee00800
#define APIC_BASE_BOOT_CPU           BIT(8)
#define FEATURE_CONTROL_LOCKED       BIT(0)
#define MISC_FEATURES_CPUID_FAULTING BIT(0)
#define MISC_ENABLE_FAST_STRINGS     BIT(0)
#define MISC_ENABLE_NO_TRACING       (BIT(11) | BIT(12))
#define HWCR_TSC_AT_P0_RATE          BIT(24)
#define HWCR_CPUID_FAULTING          BIT(35)
#define DECODE_CONFIG_LFENCE_WAITS   BIT(1)
#define AMD_HAS_CPUID_FAULTING       BIT(17) /* in EAX of leaf 0x80000021 */

#define guest_has(v, name) policy_has((v)->domain->pv->policy, FEATURE(name))

static bool cpuid_faults;

static bool set_host_bits(uint32_t msr, uint64_t bits)
{
    uint64_t value;

    return hw_try_read_msr(msr, &value) && hw_try_write_msr(msr, value | bits);
}

bool host_faults_cpuid(void)
{
    return cpuid_faults;
}

void msrs_init_cpu(void)
{
    if (host_policy.platform_info & PLATFORM_INFO_CPUID_FAULTING)
        cpuid_faults = set_host_bits(MSR_MISC_FEATURES, MISC_FEATURES_CPUID_FAULTING);
    else if (host_policy.extended[0x21].a & AMD_HAS_CPUID_FAULTING)
        cpuid_faults = set_host_bits(MSR_AMD_HWCR, HWCR_CPUID_FAULTING);

    /* Guests use LFENCE as a barrier to speculation. Older families have no such MSR. */
    if (cpu_features.vendor == VENDOR_AMD)
        set_host_bits(MSR_AMD_DECODE_CONFIG, DECODE_CONFIG_LFENCE_WAITS);

    this_cpu()->tsc_aux = 0;
    if (host_has(RDTSCP) || host_has(RDPID))
        hw_write_msr(MSR_TSC_AUX, 0);
}

void msrs_load(struct vcpu *v)
{
    const struct msr_state *msrs = v->pv->msrs;
    uint32_t *tsc_aux = &this_cpu()->tsc_aux;

    if (*tsc_aux != msrs->tsc_aux) {
        *tsc_aux = msrs->tsc_aux;
        hw_write_msr(MSR_TSC_AUX, msrs->tsc_aux);
    }
    speculation_load_control(msrs->spec_ctrl);
}

bool install_hypercall_page(struct domain *d, mfn_t mfn)
{
    if (arch_frame_get(d, mfn, true))
        return false;
    hypercall_page_fill(mfn_to_virt(mfn));
    arch_frame_put(d, mfn, true);
    return true;
}

/* The MSRs that are part of a vCPU's state, and are saved with it. */

#define SAVED_MSRS (3 + BREAKPOINTS)

static uint32_t saved_msr(unsigned int index)
{
    static const uint32_t first[] = { MSR_SPEC_CTRL, MSR_MISC_FEATURES, MSR_TSC_AUX };

    return index < ARRAY_SIZE(first) ? first[index] : debug_mask_msrs[index - ARRAY_SIZE(first)];
}

/* Where the value is kept and which bits may be set; NULL if this vCPU has no such MSR. */
static uint32_t *find_saved(const struct vcpu *v, uint32_t msr, uint64_t *valid)
{
    struct msr_state *msrs = v->pv->msrs;

    *valid = UINT32_MAX;
    switch (msr) {
    case MSR_SPEC_CTRL:
        *valid = SPEC_CTRL_IBRS | SPEC_CTRL_STIBP | (guest_has(v, SSBD) ? SPEC_CTRL_SSBD : 0) |
                 (guest_has(v, INTEL_PSFD) ? SPEC_CTRL_PSFD : 0);
        return guest_has(v, IBRSB) ? &msrs->spec_ctrl : NULL;
    case MSR_MISC_FEATURES:
        *valid = v->domain->pv->policy->platform_info ? MISC_FEATURES_CPUID_FAULTING : 0;
        return &msrs->user_cpuid_faults;
    case MSR_TSC_AUX:
        return guest_has(v, RDTSCP) || guest_has(v, RDPID) ? &msrs->tsc_aux : NULL;
    default:
        for (unsigned int i = 0; i < BREAKPOINTS; i++)
            if (msr == debug_mask_msrs[i] && guest_has(v, DBEXT))
                return &v->pv->debug->address_masks[i];
        return NULL;
    }
}

int msrs_get_saved(struct vcpu *v, struct xen_domctl_vcpu_msrs *op)
{
    struct xen_domctl_vcpu_msr list[SAVED_MSRS];
    uint32_t room = op->msr_count;

    op->msr_count = SAVED_MSRS;
    if (!handle_gva(op->msrs))
        return 0;

    op->msr_count = 0;
    for (unsigned int i = 0; i < SAVED_MSRS; i++) {
        uint64_t valid;
        const uint32_t *value = find_saved(v, saved_msr(i), &valid);

        if (value && *value)
            list[op->msr_count++] = (struct xen_domctl_vcpu_msr){ saved_msr(i), 0, *value };
    }
    if (op->msr_count > room)
        return -XEN_ENOBUFS;
    return copy_to_guest(handle_gva(op->msrs), list, op->msr_count * sizeof(list[0]));
}

int msrs_set_saved(struct vcpu *v, struct xen_domctl_vcpu_msrs *op)
{
    struct xen_domctl_vcpu_msr list[SAVED_MSRS];
    uint32_t *places[SAVED_MSRS];

    if (op->msr_count > SAVED_MSRS)
        return -XEN_E2BIG;
    if (copy_from_guest(list, handle_gva(op->msrs), op->msr_count * sizeof(list[0])))
        return -XEN_EFAULT;

    for (uint32_t i = 0; i < op->msr_count; i++) {
        uint64_t valid;

        places[i] = find_saved(v, list[i].index, &valid);
        if (!places[i] || list[i].reserved || (list[i].value & ~valid)) {
            op->msr_count = i;
            return -XEN_EINVAL;
        }
    }
    for (uint32_t i = 0; i < op->msr_count; i++)
        *places[i] = list[i].value;
    return 0;
}

/* MSRs whose value a guest cannot change. */

static bool read_intel_constant(uint32_t msr, uint64_t *value)
{
    switch (msr) {
    case MSR_PLATFORM_ID:
        *value = 0;
        return true;
    case MSR_FEATURE_CONTROL:
        *value = FEATURE_CONTROL_LOCKED;
        return true;
    case MSR_MISC_ENABLE:
        if (!hw_try_read_msr(msr, value))
            return false;
        *value = (*value & MISC_ENABLE_FAST_STRINGS) | MISC_ENABLE_NO_TRACING;
        return true;
    default:
        return false;
    }
}

static bool read_amd_constant(const struct vcpu *v, uint32_t msr, uint64_t *value)
{
    switch (msr) {
    case MSR_AMD_HWCR:
        *value = HWCR_TSC_AT_P0_RATE;
        return true;
    case MSR_AMD_DECODE_CONFIG:
        if (!hw_try_read_msr(msr, value))
            return false;
        *value &= DECODE_CONFIG_LFENCE_WAITS;
        return true;
    case MSR_AMD_SYSTEM_CONFIG:
    case MSR_AMD_TOP_MEMORY:
    case MSR_AMD_TOP_MEMORY_2:
    case MSR_AMD_NORTHBRIDGE:
    case MSR_AMD_MMIO_CONFIG:
        /* dom0 finds PCI's address ranges through these. */
        return v->domain->owns_hardware && hw_try_read_msr(msr, value);
    default:
        return false;
    }
}

static bool read_constant(const struct vcpu *v, uint32_t msr, uint64_t *value)
{
    bool is_amd = cpu_features.vendor == VENDOR_AMD;

    switch (msr) {
    case MSR_APIC_BASE:
        *value = APIC_BASE_ENABLED | (v->id == 0 ? APIC_BASE_BOOT_CPU : 0);
        return true;
    case MSR_MICROCODE_REVISION:
        *value = (uint64_t)speculation.microcode << (is_amd ? 0 : 32);
        return true;
    case MSR_PLATFORM_INFO:
        *value = v->domain->pv->policy->platform_info;
        return true;
    case MSR_ARCH_CAPABILITIES:
        *value = policy_arch_capabilities(v->domain->pv->policy);
        return guest_has(v, ARCH_CAPS);
    case MSR_MCG_CAP:
        *value = MACHINE_CHECK_BANKS;
        return true;
    case MSR_MCG_STATUS:
    case MSR_DEBUG_CONTROL:
        *value = 0;
        return true;
    case MSR_MC_CTL(0)... MSR_MC_MISC(MACHINE_CHECK_BANKS - 1):
        *value = msr % 4 == 0 ? ~0UL : 0;
        return true;
    case MSR_PAT:
        *value = PAT_VALUE;
        return true;
    case MSR_EFER:
        *value = EFER_SCE | EFER_LME | EFER_LMA | EFER_NXE;
        return true;
    default:
        return is_amd ? read_amd_constant(v, msr, value) : read_intel_constant(msr, value);
    }
}

/* A write that would change nothing is accepted, as are those that kernels make out of habit. */
static bool write_constant(const struct vcpu *v, uint32_t msr, uint64_t value)
{
    bool is_bank_control =
        msr >= MSR_MC_CTL(0) && msr <= MSR_MC_MISC(MACHINE_CHECK_BANKS - 1) && msr % 4 == 0;
    uint64_t current;

    if (is_bank_control || (msr == MSR_MICROCODE_REVISION && !value))
        return true;
    if (msr == MSR_PLATFORM_INFO || msr == MSR_ARCH_CAPABILITIES)
        return false;
    if (!read_constant(v, msr, &current))
        return v->domain->pv->policy->relaxed_msrs;
    return value == current;
}

static enum segment_base base_in(uint32_t msr)
{
    /* Only the guest kernel gets here, so the inactive GS base is the user's. */
    if (msr == MSR_SHADOW_GS_BASE)
        return GS_USER_BASE;
    return msr == MSR_GS_BASE ? GS_KERNEL_BASE : FS_BASE;
}

bool guest_read_msr(struct vcpu *v, uint32_t msr, uint64_t *value)
{
    const uint32_t *saved;
    uint64_t valid;

    if (msr >= MSR_FS_BASE && msr <= MSR_SHADOW_GS_BASE) {
        *value = pv_read_base(v, base_in(msr));
        return true;
    }
    if (msr == MSR_TSC) {
        *value = pvclock_guest_tsc(v->domain);
        return true;
    }
    saved = find_saved(v, msr, &valid);
    if (saved) {
        *value = *saved;
        return true;
    }
    if (read_constant(v, msr, value))
        return true;
    *value = 0;
    return v->domain->pv->policy->relaxed_msrs;
}

static bool write_prediction_command(const struct vcpu *v, uint64_t value)
{
    uint64_t valid = PRED_CMD_IBPB | (guest_has(v, SBPB) ? PRED_CMD_SBPB : 0);

    if (!(guest_has(v, IBRSB) || guest_has(v, IBPB)) || (value & ~valid))
        return false;
    return hw_try_write_msr(MSR_PRED_CMD, value);
}

bool guest_write_msr(struct vcpu *v, uint32_t msr, uint64_t value)
{
    uint32_t *saved;
    uint64_t valid;

    switch (msr) {
    case MSR_FS_BASE ... MSR_SHADOW_GS_BASE:
        if (!is_canonical(value))
            return false;
        pv_write_base(v, base_in(msr), value);
        return true;
    case MSR_PRED_CMD:
        return write_prediction_command(v, value);
    case MSR_HYPERCALL_PAGE:
        return !PAGE_OFFSET(value) && install_hypercall_page(v->domain, value >> PAGE_SHIFT);
    default:
        break;
    }

    saved = find_saved(v, msr, &valid);
    if (!saved)
        return write_constant(v, msr, value);
    if (value & ~valid)
        return false;
    if (value != *saved) {
        debug_save(v);
        *saved = value;
        debug_load(v);
        msrs_load(v);
    }
    return true;
}
