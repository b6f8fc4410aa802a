/*
 * Numbers the CPUs, finds their topology and wakes them. CPU 0 booted the machine; the others
 * follow in order of APIC id, so that siblings are neighbours.
 */
#include "arch/x86/hw/hw.h"
#include "arch/x86/hw/lapic.h"
#include "arch/x86/platform/machine.h"
#include "arch/x86/platform/platform.h"
#include "arch/x86/platform/time/clock.h"
#include "arch/x86/space/hypervisor_map.h"
#include "common/console/console.h"
#include "common/cpu.h"
#include "common/mem/device_memory.h"
#include "common/port/processor.h"
#include "lib/options.h"

#define CPUID_CACHES       0x4
#define CPUID_TOPOLOGY     0xb
#define CPUID_AMD_SIZES    0x80000008
#define CPUID_AMD_TOPOLOGY 0x8000001e

#define FEATURE_MULTI_THREAD BIT(28) /* leaf 1, EDX */
#define FEATURE_AMD_TOPOLOGY BIT(22) /* leaf 0x80000001, ECX */

/* A write here is an interrupt, wherever the APIC's own page lies. */
#define INTERRUPT_RANGE_START  0xfee00000
#define INTERRUPT_RANGE_FRAMES 256

static bool use_smt = true;
BOOLEAN_OPTION("smt", use_smt);

/* An APIC id holds the thread below core_shift, and the socket from socket_shift up. */
static unsigned int core_shift, socket_shift;

static unsigned int bits_to_count(unsigned int count)
{
    return count > 1 ? 32 - __builtin_clz(count - 1) : 0;
}

static bool has_topology_leaf(void)
{
    return hw_cpuid(0, 0).a >= CPUID_TOPOLOGY && hw_cpuid(CPUID_TOPOLOGY, 0).b;
}

static void read_topology(void)
{
    struct cpuid_leaf basic = hw_cpuid(1, 0);

    if (has_topology_leaf()) {
        core_shift = hw_cpuid(CPUID_TOPOLOGY, 0).a & 0x1f;
        socket_shift = hw_cpuid(CPUID_TOPOLOGY, 1).a & 0x1f;
    } else if (cpu_features.vendor == VENDOR_AMD) {
        uint32_t sizes = hw_cpuid(CPUID_AMD_SIZES, 0).c;

        socket_shift = MAX(sizes >> 12 & 0xf, bits_to_count((sizes & 0xff) + 1));
        if (hw_cpuid(0x80000001, 0).c & FEATURE_AMD_TOPOLOGY)
            core_shift = bits_to_count((hw_cpuid(CPUID_AMD_TOPOLOGY, 0).b >> 8 & 0xff) + 1);
    } else if (basic.d & FEATURE_MULTI_THREAD) {
        bool has_caches = hw_cpuid(0, 0).a >= CPUID_CACHES;
        unsigned int cores = has_caches ? (hw_cpuid(CPUID_CACHES, 0).a >> 26) + 1 : 1;
        unsigned int threads = basic.b >> 16 & 0xff;

        socket_shift = bits_to_count(threads);
        core_shift = bits_to_count(threads / cores);
    }
    socket_shift = MAX(socket_shift, core_shift);
}

struct cpu_place cpu_place(unsigned int cpu)
{
    uint32_t id = cpus[cpu].apic_id;

    return (struct cpu_place){ .socket = id >> socket_shift,
                               .core = id % BIT(socket_shift) >> core_shift,
                               .thread = id % BIT(core_shift) };
}

uint32_t cpu_acpi_id(unsigned int cpu)
{
    for (unsigned int i = 0; i < acpi.cpu_count; i++) {
        if (acpi.cpus[i].apic_id == cpus[cpu].apic_id)
            return acpi.cpus[i].acpi_id;
    }
    return UINT32_MAX;
}

uint64_t arch_cpu_physical_id(unsigned int cpu)
{
    return (uint64_t)cpu_acpi_id(cpu) << 32 | cpus[cpu].apic_id;
}

/* How many numbered CPUs share the part of this APIC id from `shift` up. */
static unsigned int count_sharing(uint32_t id, unsigned int shift)
{
    unsigned int count = 0;

    for (unsigned int cpu = 0; cpu < cpu_count; cpu++)
        count += cpus[cpu].apic_id >> shift == id >> shift;
    return count;
}

unsigned int cpus_threads_per_core(void)
{
    return count_sharing(cpus[0].apic_id, core_shift);
}

unsigned int cpus_cores_per_socket(void)
{
    return count_sharing(cpus[0].apic_id, socket_shift) / cpus_threads_per_core();
}

static bool wants_x2apic(void)
{
    if (hw_read_msr(MSR_APIC_BASE) & APIC_BASE_X2APIC)
        return true;
    if (!cpu_features.x2apic)
        return false;
    for (unsigned int i = 0; i < acpi.cpu_count; i++) {
        if (acpi.cpus[i].apic_id > XAPIC_MAX_ID)
            return true;
    }

    /* An outer hypervisor serves an MSR faster than a store that it must decode. */
    return cpu_features.virtualised;
}

static void start_boot_apic(bool x2apic)
{
    paddr_t page = hw_read_msr(MSR_APIC_BASE) & PTE_ADDRESS;
    void *registers = x2apic ? NULL : map_device(page, PAGE_SIZE);

    if (!x2apic && !registers)
        panic("No memory to map the local APIC");
    iomem_restrict(page >> PAGE_SHIFT, 1, IOMEM_DENIED);
    iomem_restrict(INTERRUPT_RANGE_START >> PAGE_SHIFT, INTERRUPT_RANGE_FRAMES, IOMEM_DENIED);
    lapic_select(registers);
    lapic_enable(true);
}

static void add_cpu(uint32_t id)
{
    unsigned int cpu = cpu_count++;

    for (; cpu > 1 && cpus[cpu - 1].apic_id > id; cpu--)
        cpus[cpu].apic_id = cpus[cpu - 1].apic_id;
    cpus[cpu].apic_id = id;
}

void cpus_init(void)
{
    bool x2apic = wants_x2apic();
    unsigned int unreachable = acpi.cpus_dropped, siblings = 0;

    read_topology();
    start_boot_apic(x2apic);
    cpus[0].apic_id = lapic_own_id();
    cpu_count = 1;

    for (unsigned int i = 0; i < acpi.cpu_count; i++) {
        uint32_t id = acpi.cpus[i].apic_id;

        if (id == cpus[0].apic_id)
            continue;
        if (!use_smt && count_sharing(id, core_shift))
            siblings++;
        else if (cpu_count == MAX_CPUS || (!x2apic && id > XAPIC_MAX_ID))
            unreachable++;
        else
            add_cpu(id);
    }

    printk("CPUs: %u, in %s mode", cpu_count, x2apic ? "x2APIC" : "xAPIC");
    if (siblings)
        printk("smt=0 leaves %u sibling threads unused", siblings);
    if (unreachable)
        log_at(LOG_WARNING, "%u CPUs are unused: the limit is %u, and ids above %u need x2APIC",
               unreachable, MAX_CPUS, XAPIC_MAX_ID);
}

void platform_wake_cpu(unsigned int cpu, paddr_t trampoline)
{
    /* Only CPUs from before x2APIC need the long wait of the MultiProcessor Specification. */
    bool quick = cpu_features.x2apic || cpu_features.virtualised;

    tsc_sync_prepare();
    lapic_send_init(cpu);
    clock_delay(quick ? MICROSECONDS(20) : MILLISECONDS(10));
    lapic_send_startup(cpu, trampoline);
    clock_delay(MICROSECONDS(200));
    lapic_send_startup(cpu, trampoline);
    tsc_sync_lead();
}
