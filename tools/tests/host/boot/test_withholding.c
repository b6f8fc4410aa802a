/* Options that withhold something from domains do so, and the log names each refusal. */
#include "arch/x86/boot/memory_options.h"
#include "arch/x86/hw/msr.h"
#include "arch/x86/platform/machine.h"
#include "arch/x86/platform/time/clock.h"
#include "common/control/command_line.h"
#include "common/domain/security_module.h"
#include "common/event/port.h"
#include "common/grant/grant_state.h"
#include "common/lifecycle/lifecycle.h"
#include "common/mem/device_memory.h"
#include "machine/devices.h"
#include "machine/guest.h"
#include "test.h"

#include <string.h>

#include <xen/arch-x86/cpufeatureset.h>
#include <xen/memory.h>
#include <xen/physdev.h>
#include <xen/sched.h>
#include <xen/vcpu.h>

static struct domain *guests[3]; /* by id */

static void boot(const char *line)
{
    machine.command_line = line;
    machine.shares_test_memory = true;
    machine_boot(1);
    for (size_t id = 0; id < ARRAY_SIZE(guests); id++)
        guests[id] = guest_start(id, 1);
    CHECK(!logged("bad value") && !logged("not honoured"));
}

#define CALL(id, ...) HYPERCALL(guests[id]->vcpus[0], __VA_ARGS__)

static long bind(domid_t from, domid_t to)
{
    struct evtchn_alloc_unbound offer = { .dom = to, .remote_dom = from };

    CHECK_EQ(CALL(0, event_channel_op, EVTCHNOP_alloc_unbound, (unsigned long)&offer), 0);

    struct evtchn_bind_interdomain op = { .remote_dom = to, .remote_port = offer.port };

    return CALL(from, event_channel_op, EVTCHNOP_bind_interdomain, (unsigned long)&op);
}

/* Both maps and copies go through the pin that this takes. */
static int copy_from(domid_t grantee, domid_t granter)
{
    struct gnttab_copy op = { .source = { .u.ref = grantee, .domid = granter },
                              .dest = { .domid = DOMID_SELF },
                              .len = 8,
                              .flags = GNTCOPY_source_gref };
    mfn_t table;

    op.dest.u.gmfn = mfn_number(guest_add_frame(guests[grantee]));
    CHECK_EQ(grants_get_frame(guests[granter], 0, &table), 0);
    ((struct grant_entry_v1 *)mfn_to_virt(table))[grantee] =
        (struct grant_entry_v1){ GTF_permit_access, grantee,
                                 mfn_number(guest_add_frame(guests[granter])) };
    CHECK_EQ(CALL(grantee, grant_table_op, GNTTABOP_copy, (unsigned long)&op, 1), 0);
    return op.status;
}

TEST(silo_lets_a_guest_share_only_with_dom0_and_itself)
{
    static const domid_t allowed[][2] = { { 0, 1 }, { 1, 0 }, { 1, 1 } };

    boot("xsm=silo");
    for (size_t i = 0; i < ARRAY_SIZE(allowed); i++) {
        CHECK_EQ(bind(allowed[i][0], allowed[i][1]), 0);
        CHECK_EQ(copy_from(allowed[i][0], allowed[i][1]), GNTST_okay);
    }
    CHECK_EQ(bind(1, 2), -XEN_EPERM);
    CHECK_EQ(copy_from(1, 2), GNTST_permission_denied);
    CHECK(logged("request refused: xsm=silo") && logged("refused to d1: xsm=silo"));

    CHECK(machine_option("xsm", "dummy"));
    CHECK_EQ(bind(1, 2), 0);
    CHECK_EQ(copy_from(1, 2), GNTST_okay);
}

static long create_guest(void)
{
    struct xen_domctl op = { .cmd = XEN_DOMCTL_createdomain,
                             .interface_version = XEN_DOMCTL_INTERFACE_VERSION,
                             .u.createdomain = guest_config(1) };

    return CALL(0, domctl, (unsigned long)&op);
}

TEST(no_guest_is_created_while_flask_should_enforce)
{
    static const struct {
        const char *more_words;
        long result;
    } steps[] = {
        { "", 0 },
        { "flask=enforcing", -XEN_EACCES },
        { "flask=late", -XEN_EACCES },
        { "xsm=silo", 0 },
        { "xsm=flask", -XEN_EACCES },
        { "flask=permissive", 0 },
        { "flask=disabled", 0 },
    };

    boot("");
    for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
        command_line_parse(steps[i].more_words);
        CHECK_EQ(create_guest(), steps[i].result);
    }
    CHECK(logged("the command line asks for FLASK"));
}

TEST(flask_enforces_by_default)
{
    boot("xsm=flask");
    CHECK(flask_is_required());
}

static bool gets_extent(domid_t id, unsigned int order)
{
    struct xen_memory_reservation op = { .nr_extents = 1,
                                         .extent_order = order,
                                         .domid = DOMID_SELF };

    return CALL(id, memory_op, XENMEM_increase_reservation, (unsigned long)&op) == 1;
}

TEST(memop_max_order_limits_guests_and_dom0_apart)
{
    boot("memop-max-order=1");
    CHECK(gets_extent(1, 1) && !gets_extent(1, 2) && gets_extent(0, 4));
    CHECK(logged("extents of order 2 refused: the limit is 1"));
    CHECK(machine_option("memop-max-order", ",2,3,9"));
    CHECK(!gets_extent(1, 2) && gets_extent(0, 3) && !gets_extent(0, 4));
    CHECK(machine_option("memop-max-order", "99"));
    CHECK(!gets_extent(1, 10) && logged("the limit is 9"));
    CHECK(!machine_option("memop-max-order", "1,x"));
    CHECK(!machine_option("memop-max-order", "1,1,1,1,1"));
}

TEST(dit_sets_the_timing_mode_of_every_cpu)
{
    cpu_set_feature(XEN_X86_FEATURE_ARCH_CAPS, true);
    cpu_set_feature(XEN_X86_FEATURE_DOITM, true);
    machine.command_line = "dit";
    machine_boot(2);
    for (unsigned int cpu = 0; cpu < 2; cpu++) {
        cpu_select(cpu);
        CHECK_EQ(cpu_msr(MSR_TIMING_MODE)->value, 1);
    }
}

TEST(dit_writes_no_msr_that_the_cpu_lacks)
{
    boot("dit");
    CHECK_EQ(cpu_msr(MSR_TIMING_MODE)->writes, 0);
}

TEST(ro_hpet_keeps_dom0_from_writing_the_hpet)
{
    machine.command_line = "ro-hpet";
    machine_boot(1);
    acpi.hpet = HPET_ADDRESS;
    clock_init();
    CHECK_EQ(iomem_access_of(paddr_to_mfn(HPET_ADDRESS)), IOMEM_READ_ONLY);
    CHECK_EQ(iomem_access_of(paddr_to_mfn(HPET_ADDRESS + PAGE_SIZE)), IOMEM_WRITABLE);
}

TEST(a_skewed_tsc_is_not_trusted)
{
    cpu_set_feature(XEN_X86_FEATURE_ITSC, true);
    machine.command_line = "tsc=skewed";
    machine_boot(2);
    CHECK(logged("not known to be stable") && !logged("bad value"));
}

TEST(ram_above_the_limit_does_not_pass_for_a_device)
{
    static const struct firmware_info map = { { { 0, GIB(3), E820_RAM },
                                                { GIB(3), GIB(1), E820_RESERVED },
                                                { GIB(4), GIB(4), E820_RAM } },
                                              .memory_map_entries = 3 };

    boot("mem=2G");
    memory_options_deny_unused(&map);
    for (paddr_t address = GIB(1); address < GIB(9); address += GIB(1)) {
        bool is_unused_ram = address == GIB(2) || (address >= GIB(4) && address < GIB(8));

        CHECK_EQ(iomem_access_of(paddr_to_mfn(address)) == IOMEM_DENIED, is_unused_ram);
        CHECK_EQ(iomem_access_of(paddr_to_mfn(address + GIB(1) - 1)) == IOMEM_DENIED,
                 is_unused_ram);
    }
}

TEST(dom0_that_ends_for_an_unknown_reason_has_crashed)
{
    boot("noreboot");
    CHECK(PANICS(domain_shutdown(dom0, SHUTDOWN_suspend)) && strstr(panic_message, "halted"));
}

TEST(soft_reset_of_dom0_reboots_as_on_xen)
{
    boot("noreboot");
    CHECK(PANICS(domain_shutdown(dom0, SHUTDOWN_soft_reset)) && !strstr(panic_message, "halted"));
}

TEST(a_bad_address_and_a_missing_right_are_logged_in_a_multicall_too)
{
    struct multicall_entry call = { .op = __HYPERVISOR_vcpu_op,
                                    .args = { VCPUOP_get_runstate_info, 0, BAD_ADDRESS } };

    boot("");
    CHECK_EQ(CALL(1, sched_op, SCHEDOP_poll, BAD_ADDRESS), -XEN_EFAULT);
    CHECK(logged("hypercall 29 (first argument 0x3) refused: it names memory"));
    CHECK_EQ(CALL(1, sysctl, BAD_ADDRESS), -XEN_EPERM);
    CHECK(logged("hypercall 35 (first argument 0x10) refused: this domain may not"));
    CHECK_EQ(CALL(1, multicall, (unsigned long)&call, 1), 0);
    CHECK(logged("hypercall 24 (first argument 0x4) refused: it names memory"));
}

TEST(what_linux_tries_at_each_boot_is_not_logged)
{
    boot("");
    log_forget();
    CHECK_EQ(CALL(1, physdev_op, PHYSDEVOP_pirq_eoi_gmfn_v2, GUEST_DATA), -XEN_EPERM);
    CALL(1, console_io, CONSOLEIO_write, 0, GUEST_DATA);
    CHECK_STR(log_text(), "");
}
