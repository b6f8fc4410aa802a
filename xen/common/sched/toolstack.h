/* The scheduler's share of domctl and sysctl. */
#pragma once

#include "common/domain/domain.h"

#include <xen/domctl.h>
#include <xen/sysctl.h>

/* A toolstack's bitmap may be shorter or longer than a cpu_set. Missing bits are zero. */
int cpu_set_from_guest(struct cpu_set *set, const struct xenctl_bitmap *bitmap);
int cpu_set_to_guest(const struct xenctl_bitmap *bitmap, const struct cpu_set *set);

int domctl_set_vcpu_affinity(struct vcpu *v, const struct xen_domctl_vcpuaffinity *request);
int domctl_get_vcpu_affinity(struct vcpu *v, const struct xen_domctl_vcpuaffinity *request);
int domctl_scheduler_op(struct domain *d, struct xen_domctl_scheduler_op *request);
int sysctl_scheduler_op(struct xen_sysctl_scheduler_op *request);
int sysctl_cpupool_op(struct domain *caller, struct xen_sysctl_cpupool_op *request);
