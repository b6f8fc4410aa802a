/* What a CPU does while it is offline or parked. */
#include "arch/x86/platform/machine.h"
#include "machine/guest.h"
#include "test.h"

#include <xen/sysctl.h>

static bool scrubbed_on_cpu_1;

WRAP(bool, heap_scrub_some, void)
{
    scrubbed_on_cpu_1 |= this_cpu()->id == 1;
    return real_heap_scrub_some();
}

static bool cpu_1_scrubs_after(unsigned int operation)
{
    int error;

    while ((error = cpu_hotplug(operation, 1)) == -XEN_ERESTART)
        machine_run(0);
    CHECK_EQ(error, 0);
    scrubbed_on_cpu_1 = false;
    arch_kick_cpu(1);
    machine_run(0);
    return scrubbed_on_cpu_1;
}

/* It may be the sibling of a CPU that runs a guest. */
TEST(an_offline_cpu_keeps_freed_frames_out_of_its_cache)
{
    machine_boot(2);
    CHECK(!cpu_1_scrubs_after(XEN_SYSCTL_CPU_HOTPLUG_OFFLINE));
    CHECK(cpu_1_scrubs_after(XEN_SYSCTL_CPU_HOTPLUG_ONLINE));
}

static void boot_with_a_parked_sibling(void)
{
    machine.command_line = "smt=0";
    machine.threads_per_core = 2;
    machine_boot(2);
    CHECK(cpu_count == 1 && parked_cpu_count == 1);
}

TEST(a_parked_cpu_has_a_table_in_which_to_look_up_a_stray_interrupt)
{
    boot_with_a_parked_sibling();
    CHECK(cpus[1].msi_vectors);
}

TEST(the_log_says_why_a_parked_cpu_stays_offline)
{
    boot_with_a_parked_sibling();
    CHECK_EQ(cpu_hotplug(XEN_SYSCTL_CPU_HOTPLUG_ONLINE, 2), -XEN_EINVAL);
    CHECK(!logged("Parked CPUs stay offline"));
    CHECK_EQ(cpu_hotplug(XEN_SYSCTL_CPU_HOTPLUG_ONLINE, 1), -XEN_EINVAL);
    CHECK(logged("Parked CPUs stay offline"));
    CHECK_EQ(cpu_hotplug(XEN_SYSCTL_CPU_HOTPLUG_SMT_ENABLE, 0), -XEN_EOPNOTSUPP);
}
