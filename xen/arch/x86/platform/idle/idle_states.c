/*
 * Decides which of the firmware's idle states may be used. They are written in AML, which only dom0
 * can run, so its xen-acpi-processor driver reads them and hands them over.
 */
#include "arch/x86/cpu/features.h"
#include "arch/x86/platform/idle/idle.h"
#include "common/console/console.h"
#include "common/mem/heap.h"
#include "common/port/guest_copy.h"
#include "lib/abi.h"
#include "lib/options.h"
#include "lib/string.h"

#include <xen/platform.h>

#define SPACE_PORTS          0x01
#define SPACE_FIXED_HARDWARE 0x7f
#define CLASS_MWAIT          2 /* in the bit offset of fixed hardware */
#define DEEPEST_ACPI_TYPE    3
#define MAX_DESCRIBED_STATES 32

#define MWAIT_BREAKS_WHEN_MASKED 0x3    /* leaf 5, ECX */
#define TIMER_ALWAYS_RUNS        BIT(2) /* leaf 6, EAX */
#define DEEPEST_HINT             0x6f

struct idle_settings idle_settings = { true, NO_IDLE_LIMIT, NO_IDLE_LIMIT };

static bool parse_cpuidle(const char *value)
{
    return parse_boolean(value, &idle_settings.enabled);
}
BOOT_OPTION("cpuidle", parse_cpuidle);

static bool parse_max_cstate(const char *value)
{
    unsigned long depth, substate = NO_IDLE_LIMIT;
    const char *rest = scan_number(value, &depth);

    if (!rest || (*rest && (*rest != ',' || !parse_number(rest + 1, &substate))))
        return false;
    idle_settings.max_depth = MIN(depth, NO_IDLE_LIMIT);
    idle_settings.max_substate = MIN(substate, NO_IDLE_LIMIT);
    return true;
}
BOOT_OPTION("max_cstate", parse_max_cstate);

bool mwait_is_usable(void)
{
    return cpu_has(MONITOR) && (cpu_features.reported.basic[LEAF_MWAIT].c &
                                MWAIT_BREAKS_WHEN_MASKED) == MWAIT_BREAKS_WHEN_MASKED;
}

/* AMD's runs on from family 0x12, though not all of them say so. */
static bool timer_always_runs(void)
{
    return (cpu_features.reported.basic[LEAF_POWER].a & TIMER_ALWAYS_RUNS) ||
           (cpu_features.vendor == VENDOR_AMD && cpu_features.family >= 0x12);
}

/* A hint's upper digit is the depth less one. CPUID gives a digit of substates for each depth. */
static const char *read_mwait_state(uint64_t hint, struct idle_state *state)
{
    uint32_t substates = cpu_features.reported.basic[LEAF_MWAIT].d;
    uint32_t depth = (hint >> 4) + 1;

    if (!mwait_is_usable() || hint > DEEPEST_HINT || !(substates >> 4 * depth & 0xf))
        return "the CPU's MWAIT does not offer it";
    state->entry = ENTER_BY_MWAIT;
    state->argument = hint;
    state->depth = MAX(state->depth, depth);
    state->substate = hint & 0xf;
    return NULL;
}

/*
 * AMD's CPUs catch the read of the port themselves. Elsewhere it goes to the chipset, and caches
 * and bus masters would need care. Zen needs none even for type 3.
 */
static const char *read_port_state(uint64_t port, struct idle_state *state)
{
    if (!port || port > UINT16_MAX)
        return "its port does not exist";
    if (cpu_features.vendor != VENDOR_AMD ||
        (state->depth == DEEPEST_ACPI_TYPE && cpu_features.family < 0x17))
        return "it is entered through the chipset";
    state->entry = ENTER_BY_PORT;
    state->argument = port;
    return NULL;
}

/* Gives the reason why the state cannot be used, or NULL. */
static const char *read_state(const struct xen_processor_cx *described, struct idle_state *state)
{
    const struct xen_power_register *reg = &described->reg;
    const char *objection = NULL;

    *state = (struct idle_state){ .depth = described->type, .latency_us = described->latency };
    if (described->type < 1 || described->type > DEEPEST_ACPI_TYPE)
        return "ACPI has no such type";
    if (reg->space_id == SPACE_FIXED_HARDWARE && reg->bit_offset == CLASS_MWAIT)
        objection = read_mwait_state(reg->address, state);
    else if (described->type > 1 && reg->space_id == SPACE_PORTS)
        objection = read_port_state(reg->address, state);
    else if (described->type > 1)
        objection = "the way to enter it is unknown";

    if (objection || state->depth == 1)
        return objection;
    if (cpu_features.vendor == VENDOR_OTHER)
        return "the CPU is unknown";
    return cpu_has(ITSC) ? NULL : "it may stop the TSC";
}

/* The table starts with HLT, which gives way to the firmware's own first state of depth 1. */
static const char *add_state(struct idle_states *table, const struct idle_state *state)
{
    const struct idle_state *last = &table->states[table->count - 1];

    if (state->depth == 1 && last->entry == ENTER_BY_HALT)
        table->count = 0;
    else if (state->depth < last->depth || (state->depth == 1 && state->entry == ENTER_BY_HALT))
        return "it is out of order";
    if (table->count == MAX_IDLE_STATES)
        return "there are too many";
    table->states[table->count++] = *state;
    return NULL;
}

/* CPUs are nearly always alike, so only the first is logged by default. */
static int read_states(unsigned int cpu, const struct xen_processor_power *power,
                       struct idle_states *table)
{
    enum log_level level = cpu ? LOG_DEBUG : LOG_WARNING;

    table->states[table->count++] = (struct idle_state){ .entry = ENTER_BY_HALT, .depth = 1 };
    table->usual_sleep = LONG_SLEEP;
    table->deep_states_stop_timer = !timer_always_runs();
    for (unsigned int i = 0; i < power->count; i++) {
        struct xen_processor_cx described;
        struct idle_state state;

        if (copy_from_guest(&described, gva_add(handle_gva(power->states), i * sizeof(described)),
                            sizeof(described)))
            return -XEN_EFAULT;

        const char *objection = read_state(&described, &state) ?: add_state(table, &state);

        if (objection)
            log_at(level, "Idle: CPU %u does not use the firmware's state %u: %s", cpu, i + 1,
                   objection);
    }
    return 0;
}

static int publish(unsigned int cpu, struct idle_states *table)
{
    struct idle_states *earlier = NULL;

    if (!__atomic_compare_exchange_n(&cpus[cpu].idle_states, &earlier, table, false,
                                     __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
        bool same = !memcmp(earlier->states, table->states, sizeof(table->states));

        object_free(table);
        return same ? 0 : -XEN_EBUSY;
    }
    if (cpu == 0)
        printk("Idle: %u states, down to C%u%s", table->count,
               table->states[table->count - 1].depth,
               table->deep_states_stop_timer ? "; only C1 while a timer is set, as it would stop"
                                             : "");

    /* A parked CPU would otherwise stay in its HLT for good. */
    arch_kick_cpu(cpu);
    return 0;
}

int idle_take_states(unsigned int cpu, const struct xen_processor_power *power)
{
    if (!idle_settings.enabled)
        return -XEN_ENOSYS;
    if (!power->count || power->count > MAX_DESCRIBED_STATES)
        return -XEN_EINVAL;

    struct idle_states *table = object_alloc(sizeof(*table));
    int error = table ? read_states(cpu, power, table) : -XEN_ENOMEM;

    if (!error)
        return publish(cpu, table);
    object_free(table);
    return error;
}
