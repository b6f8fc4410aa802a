/* Builds the vCPUs of vcpus.h on the fake machine. */
#include "cpu/vcpus.h"

void boot_as(enum cpu_model model)
{
    cpu_choose_model(model);
    machine.shares_test_memory = true;
    machine_boot(1);
}

struct vcpu *make_vcpu(bool for_dom0)
{
    const struct xen_domctl_createdomain config = {
        .max_vcpus = 1,
        .max_evtchn_port = 1023,
        .max_grant_frames = -1,
        .max_maptrack_frames = -1,
    };

    return guest_build(for_dom0 ? 0 : DOMID_INVALID, &config)->vcpus[0];
}
