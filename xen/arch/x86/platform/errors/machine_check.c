/*
 * Machine checks. Every error is logged, and queued for dom0's /dev/mcelog. No memory is retired
 * and no guest is singled out: an error that may have corrupted running code stops the host.
 */
#include "arch/x86/cpu/features.h"
#include "arch/x86/entry/regs.h"
#include "arch/x86/hw/hw.h"
#include "arch/x86/hw/lapic.h"
#include "arch/x86/platform/machine.h"
#include "arch/x86/platform/platform.h"
#include "common/console/console.h"
#include "common/cpu.h"
#include "common/event/event.h"
#include "common/port/guest_copy.h"
#include "common/port/time.h"
#include "lib/string.h"

#include <xen/arch-x86/xen-mca.h>

#define FEATURE_MCA BIT(14) /* leaf 1, EDX */

#define MAX_BANKS 32 /* the range of those MSRs */

#define CAP_HAS_CTL        BIT(8)
#define CAP_HAS_RECOVERY   BIT(24)
#define GLOBAL_CAN_RESTART BIT(0)
#define GLOBAL_IN_PROGRESS BIT(2)

#define STATUS_VALID           BIT(63)
#define STATUS_UNCORRECTED     BIT(61)
#define STATUS_HAS_MISC        BIT(59)
#define STATUS_HAS_ADDRESS     BIT(58)
#define STATUS_CONTEXT_CORRUPT BIT(57)
#define STATUS_ACTION_REQUIRED BIT(55)

#define POLL_INTERVAL SECONDS(15)
#define QUEUE_SIZE    32

/* The start of a struct mc_info that holds one error. */
struct report {
    uint32_t entries, flags;
    struct mcinfo_global global;
    struct mcinfo_bank bank;
};

static uint64_t capabilities;

/* Reports from `fetched` up to `queued` wait for dom0. The oldest gives way to a new one. */
static struct spinlock queue_lock = SPINLOCK_INIT(LOCK_DEVICE, 0);
static struct report queue[QUEUE_SIZE];
static uint64_t queued, fetched;

static unsigned int bank_count(void)
{
    return MIN(capabilities & 0xff, MAX_BANKS);
}

static uint64_t read_or_zero(uint32_t msr)
{
    uint64_t value;

    return hw_try_read_msr(msr, &value) ? value : 0;
}

/* Errors from before the boot stay in their banks, for the first poll to report. */
void machine_check_init_cpu(void)
{
    if (!(hw_cpuid(1, 0).d & FEATURE_MCA))
        return;
    if (this_cpu()->id == 0)
        capabilities = read_or_zero(MSR_MCG_CAP);
    if (capabilities & CAP_HAS_CTL)
        hw_try_write_msr(MSR_MCG_CTL, UINT64_MAX);

    /* Before Nehalem, Intel's bank 0 is the firmware's to set up. */
    bool keeps_bank_0 = cpu_features.vendor == VENDOR_INTEL && cpu_features.family == 6 &&
                        cpu_features.model < 0x1a;

    for (unsigned int bank = keeps_bank_0; bank < bank_count(); bank++)
        hw_try_write_msr(MSR_MC_CTL(bank), UINT64_MAX);
}

static struct report make_report(unsigned int bank, uint64_t status, uint64_t global_status)
{
    unsigned int cpu = this_cpu()->id;
    struct cpu_place place = cpu_place(cpu);
    struct report report;

    memset(&report, 0, sizeof(report));
    report.entries = 2;

    report.global.common = (struct mcinfo_common){ MC_TYPE_GLOBAL, sizeof(report.global) };
    report.global.mc_domid = DOMID_INVALID;
    report.global.mc_vcpuid = XEN_MC_VCPUID_INVALID;
    report.global.mc_socketid = place.socket;
    report.global.mc_coreid = place.core;
    report.global.mc_core_threadid = place.thread;
    report.global.mc_apicid = cpus[cpu].apic_id;
    report.global.mc_flags = global_status ? MC_FLAG_MCE : MC_FLAG_POLLED;
    report.global.mc_gstatus = global_status;

    report.bank.common = (struct mcinfo_common){ MC_TYPE_BANK, sizeof(report.bank) };
    report.bank.mc_bank = bank;
    report.bank.mc_domid = DOMID_INVALID;
    report.bank.mc_status = status;
    report.bank.mc_addr = status & STATUS_HAS_ADDRESS ? read_or_zero(MSR_MC_ADDRESS(bank)) : 0;
    report.bank.mc_misc = status & STATUS_HAS_MISC ? read_or_zero(MSR_MC_MISC(bank)) : 0;
    report.bank.mc_tsc = hw_read_tsc();
    return report;
}

static void log_report(const struct report *report)
{
    const struct mcinfo_bank *bank = &report->bank;

    printk("Machine check on CPU %u, bank %u: %s, status %#lx, address %#lx, misc %#lx",
           this_cpu()->id, bank->mc_bank,
           bank->mc_status & STATUS_UNCORRECTED ? "uncorrected" : "corrected", bank->mc_status,
           bank->mc_addr, bank->mc_misc);
}

static void publish(const struct report *report)
{
    log_report(report);
    spin_lock(&queue_lock);
    if (queued - fetched == QUEUE_SIZE)
        fetched++;
    memcpy(&queue[queued++ % QUEUE_SIZE], report, sizeof(*report));
    spin_unlock(&queue_lock);
    if (dom0)
        event_send_global_virq(VIRQ_MCA);
}

static bool is_fatal(uint64_t status)
{
    /* Only a CPU that supports recovery tells apart the errors that nothing has consumed yet. */
    return status & STATUS_VALID && status & STATUS_UNCORRECTED &&
           (!(capabilities & CAP_HAS_RECOVERY) ||
            status & (STATUS_CONTEXT_CORRUPT | STATUS_ACTION_REQUIRED));
}

/* Reports and clears this CPU's banks. */
static void scan_banks(uint64_t global_status, void (*deliver)(const struct report *report))
{
    for (unsigned int bank = 0; bank < bank_count(); bank++) {
        uint64_t status = read_or_zero(MSR_MC_STATUS(bank));

        if (!(status & STATUS_VALID))
            continue;

        struct report report = make_report(bank, status, global_status);

        deliver(&report);
        hw_try_write_msr(MSR_MC_STATUS(bank), 0);
    }
}

/* The caller may have interrupted anything, so a report comes only once the host is stopping. */
void platform_judge_machine_check(const struct cpu_regs *interrupted)
{
    uint64_t global_status = hw_read_msr(MSR_MCG_STATUS);
    bool survivable = global_status & GLOBAL_CAN_RESTART;

    for (unsigned int bank = 0; bank < bank_count(); bank++)
        survivable = survivable && !is_fatal(hw_read_msr(MSR_MC_STATUS(bank)));
    if (survivable)
        return;

    panic_begin();
    scan_banks(global_status, log_report);
    panic("Fatal machine check on CPU %u at %#lx (global status %#lx)", this_cpu()->id,
          interrupted->rip, global_status);
}

void platform_machine_check(void)
{
    scan_banks(read_or_zero(MSR_MCG_STATUS), publish);

    /* Until this, a second machine check shuts the CPU down. */
    hw_write_msr(MSR_MCG_STATUS, 0);
}

void machine_check_poll(void)
{
    nanos_t now = arch_now(), *next = &this_cpu()->next_error_poll;

    if (likely(now < *next))
        return;
    *next = now + POLL_INTERVAL;

    /* The banks of a machine check that is about to be handled are not this poll's to clear. */
    if (bank_count() && !(read_or_zero(MSR_MCG_STATUS) & GLOBAL_IN_PROGRESS))
        scan_banks(0, publish);
}

/* There is one queue, the non-urgent one. A report leaves it when it is fetched. */
static int fetch_report(struct xen_mc_fetch *fetch)
{
    struct report report;
    bool found = false;

    if (fetch->flags & XEN_MC_ACK) {
        fetch->flags = XEN_MC_OK;
        return 0;
    }
    spin_lock(&queue_lock);
    if (fetch->flags & XEN_MC_NONURGENT && fetched < queued) {
        memcpy(&report, &queue[fetched++ % QUEUE_SIZE], sizeof(report));
        fetch->fetch_id = fetched;
        found = true;
    }
    spin_unlock(&queue_lock);

    fetch->flags = found ? XEN_MC_OK : XEN_MC_NODATA;
    if (!found)
        return 0;

    struct mc_info info = { 0 };

    memcpy(&info, &report, sizeof(report));
    return copy_to_guest(handle_gva(fetch->data), &info, sizeof(info));
}

static void describe_cpu(unsigned int cpu, struct mcinfo_logical_cpu *info)
{
    struct cpuid_leaf vendor = hw_cpuid(0, 0);
    const uint32_t name[] = { vendor.b, vendor.d, vendor.c };
    struct cpu_place place = cpu_place(cpu);

    memset(info, 0, sizeof(*info));
    info->mc_cpunr = cpu;
    info->mc_chipid = place.socket;
    info->mc_coreid = place.core;
    info->mc_threadid = place.thread;
    info->mc_apicid = cpus[cpu].apic_id;
    info->mc_ncores = info->mc_ncores_active = cpus_cores_per_socket();
    info->mc_nthreads = cpus_threads_per_core();
    info->mc_cpuid_level = vendor.a;
    info->mc_family = cpu_features.family;
    info->mc_vendor = cpu_features.vendor == VENDOR_AMD ? 2 : 0; /* Linux's numbers */
    info->mc_model = cpu_features.model;
    info->mc_step = cpu_features.stepping;
    memcpy(info->mc_vendorid, name, sizeof(name));
    info->mc_nmsrvals = 1;
    info->mc_msrvalues[0] = (struct mcinfo_msr){ MSR_MCG_CAP, capabilities };
}

static int describe_cpus(struct xen_mc_physcpuinfo *request)
{
    gva_t array = handle_gva(request->info);

    request->ncpus = gva_is_null(array) ? cpu_count : MIN(request->ncpus, cpu_count);
    for (unsigned int cpu = 0; !gva_is_null(array) && cpu < request->ncpus; cpu++) {
        struct mcinfo_logical_cpu info;

        describe_cpu(cpu, &info);
        if (copy_to_guest(gva_add(array, cpu * sizeof(info)), &info, sizeof(info)))
            return -XEN_EFAULT;
    }
    return 0;
}

long do_mca(struct vcpu *v, unsigned long *args)
{
    struct xen_mc op;
    int error;

    if (!v->domain->owns_hardware)
        return -XEN_EPERM;
    if (copy_from_guest(&op, as_gva(args[0]), sizeof(op)))
        return -XEN_EFAULT;
    if (op.interface_version != XEN_MCA_INTERFACE_VERSION)
        return -XEN_EACCES;

    if (op.cmd == XEN_MC_fetch)
        error = fetch_report(&op.u.mc_fetch);
    else if (op.cmd == XEN_MC_physcpuinfo)
        error = describe_cpus(&op.u.mc_physcpuinfo);
    else
        error = -XEN_EOPNOTSUPP;
    return error ? error : copy_to_guest(as_gva(args[0]), &op, sizeof(op));
}
