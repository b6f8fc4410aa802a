/*
 * The x86 commands of domctl and sysctl. Their records are those in Xen's saved images, so a guest
 * moves between the two hypervisors. Restored state is untrusted, and checked like a guest's own.
 */
#include "arch/x86/control/xenpm/xenpm.h"
#include "arch/x86/mm/mm.h"
#include "arch/x86/platform/platform.h"
#include "arch/x86/pv/cpu/constant_msrs.h"
#include "arch/x86/pv/cpu/control_registers.h"
#include "arch/x86/pv/cpu/cpu_policy_ops.h"
#include "arch/x86/pv/cpu/cpuid.h"
#include "arch/x86/pv/cpu/fpu.h"
#include "arch/x86/pv/cpu/guest_msrs.h"
#include "arch/x86/pv/guest_state.h"
#include "arch/x86/pv/hypercall/stub_page.h"
#include "common/console/console.h"
#include "common/control/releases/releases.h"
#include "common/port/control_calls.h"
#include "lib/abi.h"
#include "lib/string.h"

#include <xen/domctl.h>
#include <xen/sysctl.h>

static int set_address_size(const struct domain *d, uint32_t bits)
{
    if (bits == 32) {
        log_guest(d, "has a 32-bit kernel; only 64-bit PV kernels are supported");
        return -XEN_EOPNOTSUPP;
    }
    return bits == 64 ? 0 : -XEN_EINVAL;
}

static int refuse_device(const struct domain *d, const char *what, bool granting)
{
    /* The guest has nothing that could be taken away. */
    if (!granting)
        return d->owns_hardware ? -XEN_EOPNOTSUPP : 0;
    log_guest(d, "cannot be given %s: only dom0 drives devices", what);
    return -XEN_EOPNOTSUPP;
}

static int get_extra_context(const struct vcpu *v, struct xen_domctl_ext_vcpucontext *op)
{
    const struct callback *syscall32 = &v->pv->callbacks[CALLBACK_SYSCALL32];
    const struct callback *sysenter = &v->pv->callbacks[CALLBACK_SYSENTER];

    *op = (struct xen_domctl_ext_vcpucontext){
        .vcpu = v->id,
        .size = sizeof(*op),
        .syscall32_callback_eip = gva_value(syscall32->address),
        .syscall32_disables_events = syscall32->masks_events,
        .sysenter_callback_eip = gva_value(sysenter->address),
        .sysenter_disables_events = sysenter->masks_events,
        .vmce.caps = MACHINE_CHECK_BANKS,
    };
    return 0;
}

/* The machine-check part is ignored, since no guest is ever told of a machine check. */
static int set_extra_context(struct vcpu *v, const struct xen_domctl_ext_vcpucontext *op)
{
    if (op->size < offsetof(struct xen_domctl_ext_vcpucontext, vmce) || op->size > sizeof(*op) ||
        !is_canonical(op->syscall32_callback_eip) || !is_canonical(op->sysenter_callback_eip))
        return -XEN_EINVAL;

    v->pv->callbacks[CALLBACK_SYSCALL32] =
        (struct callback){ as_gva(op->syscall32_callback_eip), op->syscall32_disables_events };
    v->pv->callbacks[CALLBACK_SYSENTER] =
        (struct callback){ as_gva(op->sysenter_callback_eip), op->sysenter_disables_events };
    return 0;
}

static int set_tsc_info(struct domain *d, const struct xen_domctl_tsc_info *info)
{
    int error = pvclock_set_tsc_info(d, info);

    /* CR4 decides whether RDTSC traps. */
    for_each_vcpu (v, d)
        pv_cr4_changed(v);
    return error;
}

static int vcpu_domctl(struct domain *d, uint32_t id, struct xen_domctl *op)
{
    struct vcpu *v;

    if (id >= d->vcpu_count)
        return -XEN_ESRCH;
    v = d->vcpus[bounded_index(id, d->vcpu_count)];

    switch (op->cmd) {
    case XEN_DOMCTL_get_ext_vcpucontext:
        return get_extra_context(v, &op->u.ext_vcpucontext);
    case XEN_DOMCTL_set_ext_vcpucontext:
        return set_extra_context(v, &op->u.ext_vcpucontext);
    case XEN_DOMCTL_getvcpuextstate:
        return fpu_get_extended(v, &op->u.vcpuextstate);
    case XEN_DOMCTL_setvcpuextstate:
        return fpu_set_extended(v, &op->u.vcpuextstate);
    case XEN_DOMCTL_get_vcpu_msrs:
        return msrs_get_saved(v, &op->u.vcpu_msrs);
    default:
        return msrs_set_saved(v, &op->u.vcpu_msrs);
    }
}

bool arch_domctl_needs_pause(const struct xen_domctl *op)
{
    switch (op->cmd) {
    case XEN_DOMCTL_get_ext_vcpucontext:
    case XEN_DOMCTL_set_ext_vcpucontext:
    case XEN_DOMCTL_getvcpuextstate:
    case XEN_DOMCTL_setvcpuextstate:
    case XEN_DOMCTL_get_vcpu_msrs:
    case XEN_DOMCTL_set_vcpu_msrs:
    case XEN_DOMCTL_set_cpu_policy:
    case XEN_DOMCTL_settscinfo:
    case XEN_DOMCTL_shadow_op:
        return true;
    default:
        return false;
    }
}

int arch_domctl(struct domain *d, struct xen_domctl *op)
{
    switch (op->cmd) {
    case XEN_DOMCTL_get_ext_vcpucontext:
    case XEN_DOMCTL_set_ext_vcpucontext:
        return vcpu_domctl(d, op->u.ext_vcpucontext.vcpu, op);
    case XEN_DOMCTL_getvcpuextstate:
    case XEN_DOMCTL_setvcpuextstate:
        return vcpu_domctl(d, op->u.vcpuextstate.vcpu, op);
    case XEN_DOMCTL_get_vcpu_msrs:
    case XEN_DOMCTL_set_vcpu_msrs:
        return vcpu_domctl(d, op->u.vcpu_msrs.vcpu, op);
    case XEN_DOMCTL_get_address_size:
        op->u.address_size.size = 64;
        return 0;
    case XEN_DOMCTL_set_address_size:
        return set_address_size(d, op->u.address_size.size);
    case XEN_DOMCTL_get_cpu_policy:
        return cpu_policy_get(d, &op->u.cpu_policy);
    case XEN_DOMCTL_set_cpu_policy:
        return cpu_policy_set(d, &op->u.cpu_policy);
    case XEN_DOMCTL_gettscinfo:
        pvclock_get_tsc_info(d, &op->u.tsc_info);
        return 0;
    case XEN_DOMCTL_settscinfo:
        return set_tsc_info(d, &op->u.tsc_info);
    case XEN_DOMCTL_getpageframeinfo3:
        return mm_get_frame_info(d, &op->u.getpageframeinfo3);
    case XEN_DOMCTL_shadow_op:
        return mm_dirty_log_op(d, &op->u.shadow_op);
    case XEN_DOMCTL_hypercall_init:
        return install_hypercall_page(d, as_mfn(op->u.hypercall_init.gmfn)) ? 0 : -XEN_EPERM;
    case XEN_DOMCTL_ioport_permission:
        return refuse_device(d, "I/O ports", op->u.ioport_permission.allow_access);
    case XEN_DOMCTL_iomem_permission:
        return refuse_device(d, "device memory", op->u.iomem_permission.allow_access);
    case XEN_DOMCTL_irq_permission:
        return refuse_device(d, "an interrupt", op->u.irq_permission.allow_access);
    default:
        return -XEN_ENOSYS;
    }
}

static int get_levelling_caps(struct xen_sysctl *op)
{
    uint32_t caps = host_faults_cpuid() ? LEVELLING_BY_FAULTING : 0;

    memcpy(op->u.pad, &caps, sizeof(caps));
    return 0;
}

int arch_sysctl(struct xen_sysctl *op)
{
    switch (op->cmd) {
    case XEN_SYSCTL_get_cpu_featureset:
        return cpu_policy_get_featureset(&op->u.cpu_featureset);
    case XEN_SYSCTL_get_cpu_policy:
        return cpu_policy_get_system(&op->u.cpu_policy);
    case XEN_SYSCTL_get_pmstat:
        return xenpm_statistics(&op->u.get_pmstat);
    case XEN_SYSCTL_pm_op:
        return xenpm_control(&op->u.pm_op, op->interface_version);
    case SYSCTL_GET_CPU_LEVELLING_CAPS:
        return get_levelling_caps(op);
    default:
        return platform_sysctl(op);
    }
}
