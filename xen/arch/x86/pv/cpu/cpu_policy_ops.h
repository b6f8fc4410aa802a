/* The toolstack's calls for CPU policies. */
#pragma once

#include "common/domain/domain.h"

struct xen_domctl_cpu_policy;
struct xen_sysctl_cpu_featureset;
struct xen_sysctl_cpu_policy;

int cpu_policy_get(struct domain *d, struct xen_domctl_cpu_policy *op);
int cpu_policy_set(struct domain *d, struct xen_domctl_cpu_policy *op);
int cpu_policy_get_system(struct xen_sysctl_cpu_policy *op);
int cpu_policy_get_featureset(struct xen_sysctl_cpu_featureset *op);
