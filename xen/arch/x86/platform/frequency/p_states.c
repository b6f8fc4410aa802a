/* ACPI's P-states: takes their table from dom0, and moves a CPU between them. */
#include "arch/x86/cpu/features.h"
#include "arch/x86/platform/frequency/frequency.h"
#include "common/console/console.h"
#include "common/mem/heap.h"
#include "common/port/guest_copy.h"
#include "common/port/time.h"
#include "lib/abi.h"
#include "lib/string.h"

#include <xen/platform.h>

#define SPACE_FIXED_HARDWARE 0x7f
#define WHOLE_DESCRIPTION    (XEN_PX_PCT | XEN_PX_PSS | XEN_PX_PPC | XEN_PX_PSD)
#define MAX_DESCRIBED_STATES 255
#define MAX_MHZ              100000

/* _PSD's word for CPUs whose hardware weighs their wishes by itself. */
#define COORDINATED_BY_HARDWARE 0xfe

#define MISC_ENABLE_SPEEDSTEP BIT(16)
#define PERF_CONTROL_STATE    0xffffUL
#define PERF_CONTROL_NO_TURBO BIT(32)
#define AMD_HAS_P_STATES      BIT(7) /* leaf 0x80000007, EDX */
#define AMD_STATE_NUMBER      0x7
#define HWCR_NO_TURBO         BIT(25)

static const char *find_objection(const struct xen_processor_performance *described)
{
    bool has_registers = cpu_features.vendor == VENDOR_AMD
                             ? cpu_features.reported.extended[7].d & AMD_HAS_P_STATES
                             : cpu_has(EIST);

    if (!has_registers)
        return "the CPU has no register for them";
    if (described->control_register.space_id != SPACE_FIXED_HARDWARE)
        return "they are set through the chipset";
    return frequency_objection();
}

/* Firmware repeats states at times. Those are left out, as are the slowest of too many. */
static int read_states(struct frequency *f, const struct xen_processor_performance *described)
{
    for (unsigned int i = 0; i < described->state_count && f->count < MAX_P_STATES; i++) {
        struct xen_processor_px state;

        if (copy_from_guest(&state, gva_add(handle_gva(described->states), i * sizeof(state)),
                            sizeof(state)))
            return -XEN_EFAULT;
        if (!state.core_frequency || state.core_frequency > MAX_MHZ)
            return -XEN_EINVAL;

        uint32_t khz = state.core_frequency * 1000;

        if (!f->count || khz < f->states[f->count - 1].khz)
            f->states[f->count++] = (struct p_state){ khz, state.control };
        if (i <= described->platform_limit)
            f->firmware_limit = f->count - 1;
    }
    f->transitions = object_alloc(sizeof(*f->transitions) * f->count * f->count);
    return f->transitions ? 0 : -XEN_ENOMEM;
}

static void discard(struct frequency *f)
{
    object_free(f->transitions);
    object_free(f);
}

static int set_firmware_limit(struct frequency *f, unsigned int limit)
{
    if (!f || limit >= f->count)
        return -XEN_EINVAL;
    WRITE_ONCE(f->firmware_limit, limit);
    frequency_notify(f);
    return 0;
}

static int publish(struct frequency *f)
{
    struct frequency *earlier = NULL;

    if (!__atomic_compare_exchange_n(&cpus[f->cpu].frequency, &earlier, f, false, __ATOMIC_ACQ_REL,
                                     __ATOMIC_ACQUIRE)) {
        bool same = !memcmp(earlier->states, f->states, sizeof(f->states));
        unsigned int limit = f->firmware_limit;

        discard(f);
        return same ? set_firmware_limit(earlier, limit) : -XEN_EBUSY;
    }
    if (f->cpu == 0)
        printk("Frequency: %u P-states from %u to %u MHz, governor %s", f->count,
               f->states[f->count - 1].khz / 1000, f->states[0].khz / 1000,
               governor_names[frequency_options.governor]);
    frequency_notify(f);
    return 0;
}

int p_states_take(unsigned int cpu, const struct xen_processor_performance *described)
{
    struct frequency *f = LOAD_ACQUIRE(cpus[cpu].frequency);

    /* Linux takes ENOSYS to mean that the data is not wanted, and says nothing. */
    if (!frequency_options.allows_p_states || (f && f->autonomous))
        return -XEN_ENOSYS;
    if (described->flags == XEN_PX_PPC)
        return set_firmware_limit(f, described->platform_limit);
    if (described->flags != WHOLE_DESCRIPTION || described->state_count > MAX_DESCRIBED_STATES ||
        described->platform_limit >= described->state_count)
        return -XEN_EINVAL;

    const char *objection = find_objection(described);

    if (objection) {
        log_at(cpu ? LOG_DEBUG : LOG_WARNING, "Frequency: CPU %u does not use its P-states: %s",
               cpu, objection);
        return -XEN_ENODEV;
    }

    f = object_alloc(sizeof(*f));
    if (!f)
        return -XEN_ENOMEM;

    int error = read_states(f, described);

    if (error) {
        discard(f);
        return error;
    }
    f->cpu = cpu;
    f->shares_clock = described->domain_info.num_processors > 1 &&
                      described->domain_info.coord_type != COORDINATED_BY_HARDWARE;
    f->clock_domain = described->domain_info.domain;
    f->current_since = arch_now();
    frequency_set_defaults(f);
    governor_init(f);
    return publish(f);
}

/* A register that is not there leaves the frequency as it was, which is safe. */
static void change_msr(uint32_t msr, uint64_t mask, uint64_t bits)
{
    uint64_t value;

    if (hw_try_read_msr(msr, &value) && (value & mask) != bits)
        hw_try_write_msr(msr, (value & ~mask) | bits);
}

static void write_registers(const struct frequency *own, uint32_t control)
{
    bool turbo = READ_ONCE(own->settings.turbo);

    if (cpu_features.vendor == VENDOR_AMD) {
        if (own->has_turbo)
            change_msr(MSR_AMD_HWCR, HWCR_NO_TURBO, turbo ? 0 : HWCR_NO_TURBO);
        change_msr(MSR_AMD_P_STATE_CONTROL, AMD_STATE_NUMBER, control & AMD_STATE_NUMBER);
    } else {
        change_msr(MSR_MISC_ENABLE, MISC_ENABLE_SPEEDSTEP, MISC_ENABLE_SPEEDSTEP);
        change_msr(MSR_PERF_CONTROL, PERF_CONTROL_STATE | PERF_CONTROL_NO_TURBO,
                   (control & PERF_CONTROL_STATE) |
                       (own->has_turbo && !turbo ? PERF_CONTROL_NO_TURBO : 0));
    }
}

static const struct frequency *on_same_clock(const struct frequency *own, unsigned int cpu)
{
    const struct frequency *other = LOAD_ACQUIRE(cpus[cpu].frequency);

    return other && other != own && other->shares_clock && other->clock_domain == own->clock_domain
               ? other
               : NULL;
}

static void count_transition(struct frequency *own, unsigned int to)
{
    unsigned int from = own->current;
    nanos_t now = arch_now();

    __atomic_add_fetch(&own->residency[from], now - READ_ONCE(own->current_since),
                       __ATOMIC_RELAXED);
    __atomic_add_fetch(&own->transitions[from * own->count + to], 1, __ATOMIC_RELAXED);
    WRITE_ONCE(own->current_since, now);
    WRITE_ONCE(own->previous, from);
    WRITE_ONCE(own->current, to);
}

/* On a shared clock the last write may win, so all write the fastest state that any one wants. */
void p_states_apply(struct frequency *own)
{
    unsigned int index = own->wanted;

    if (own->shares_clock) {
        for_each_cpu (cpu, &started_cpus) {
            const struct frequency *other = on_same_clock(own, cpu);
            unsigned int wanted = other ? READ_ONCE(other->wanted) : index;

            index = MIN(index, wanted);
        }
    }

    unsigned int limit = READ_ONCE(own->firmware_limit);

    index = MAX(index, limit);
    write_registers(own, own->states[index].control);
    if (index != own->current)
        count_transition(own, index);
}

void p_states_want(struct frequency *own, unsigned int index)
{
    if (index == own->wanted)
        return;
    WRITE_ONCE(own->wanted, index);
    p_states_apply(own);
    if (!own->shares_clock)
        return;
    for_each_cpu (cpu, &started_cpus) {
        const struct frequency *other = on_same_clock(own, cpu);

        if (other)
            frequency_notify(other);
    }
}
