/* How often and how long each CPU was in each state. The CPUs count on while this reads. */
#include "arch/x86/control/xenpm/xenpm.h"
#include "arch/x86/platform/frequency/frequency.h"
#include "arch/x86/platform/idle/idle.h"
#include "common/port/guest_copy.h"
#include "common/port/time.h"
#include "common/sched/sched.h"

static bool is_online(uint32_t cpu)
{
    return cpu < cpu_count && bitmap_test(online_cpus.bits, cpu);
}

int xenpm_find_frequency(uint32_t cpu, struct frequency **found)
{
    if (!is_online(cpu))
        return -XEN_EINVAL;
    *found = LOAD_ACQUIRE(cpus[cpu].frequency);
    return *found ? 0 : -XEN_ENODEV;
}

/* The caller's arrays start with C0, the time awake. */
static int get_idle_statistics(unsigned int cpu, const struct idle_states *table,
                               struct pm_cx_stat *out)
{
    uint64_t entries[1 + MAX_IDLE_STATES] = { 0 };
    nanos_t residency[1 + MAX_IDLE_STATES] = { 0 };
    nanos_t since = READ_ONCE(table->asleep_since), now = arch_now(), asleep = 0;
    unsigned int last = READ_ONCE(table->last);
    size_t size = MIN(out->nr, 1 + table->count) * sizeof(uint64_t);

    for (unsigned int i = 0; i < table->count; i++) {
        entries[1 + i] = READ_ONCE(table->entries[i]);
        residency[1 + i] = READ_ONCE(table->residency[i]) + (since && i == last ? now - since : 0);
        entries[0] += entries[1 + i];
        asleep += residency[1 + i];
    }
    residency[0] = MAX(now - asleep, 0);

    out->nr = 1 + table->count;
    out->last = 1 + last;
    out->idle_time = sched_idle_time(cpu);
    out->nr_pc = out->nr_cc = 0;
    return copy_to_guest(handle_gva(out->triggers), entries, size)
               ?: copy_to_guest(handle_gva(out->residencies), residency, size);
}

static int idle_statistics(struct xen_sysctl_get_pmstat *request)
{
    if (!is_online(request->cpuid))
        return -XEN_EINVAL;

    struct idle_states *table = LOAD_ACQUIRE(cpus[request->cpuid].idle_states);

    if (!table)
        return -XEN_ENODEV;
    switch (request->type) {
    case PMSTAT_get_max_cx:
        request->u.getcx.nr = 1 + table->count;
        return 0;
    case PMSTAT_get_cxstat:
        return get_idle_statistics(request->cpuid, table, &request->u.getcx);
    default:
        return -XEN_ENOSYS;
    }
}

static int get_p_state(const struct frequency *f, unsigned int index, const struct pm_px_stat *out)
{
    struct pm_px_val state = { .freq = f->states[index].khz / 1000,
                               .residency = READ_ONCE(f->residency[index]) };
    uint64_t row[MAX_P_STATES];
    size_t row_size = f->count * sizeof(*row);

    for (unsigned int other = 0; other < f->count; other++) {
        row[other] = READ_ONCE(f->transitions[index * f->count + other]);
        state.count += READ_ONCE(f->transitions[other * f->count + index]);
    }
    if (index == out->cur) {
        nanos_t since = READ_ONCE(f->current_since);

        state.residency += arch_now() - since;
    }
    return copy_to_guest(gva_add(handle_gva(out->trans_pt), index * row_size), row, row_size)
               ?: copy_to_guest(gva_add(handle_gva(out->pt), index * sizeof(state)), &state,
                                sizeof(state));
}

static int get_p_statistics(const struct frequency *f, struct pm_px_stat *out)
{
    int error = out->total < f->count ? -XEN_ENOBUFS : 0;

    out->total = f->count;
    out->usable = f->count - READ_ONCE(f->firmware_limit);
    out->last = READ_ONCE(f->previous);
    out->cur = READ_ONCE(f->current);
    for (unsigned int i = 0; i < f->count && !error; i++)
        error = get_p_state(f, i, out);
    return error;
}

static void reset_p_statistics(struct frequency *f)
{
    for (unsigned int i = 0; i < f->count * f->count; i++)
        WRITE_ONCE(f->transitions[i], 0);
    for (unsigned int i = 0; i < f->count; i++)
        WRITE_ONCE(f->residency[i], 0);
    WRITE_ONCE(f->current_since, arch_now());
}

int xenpm_statistics(struct xen_sysctl_get_pmstat *request)
{
    struct frequency *f;

    if ((request->type & PMSTAT_CATEGORY_MASK) == PMSTAT_CX)
        return idle_statistics(request);

    int error = xenpm_find_frequency(request->cpuid, &f);

    if (error)
        return error;
    if (f->autonomous)
        return -XEN_EOPNOTSUPP;
    switch (request->type) {
    case PMSTAT_get_max_px:
        request->u.getpx.total = f->count;
        return 0;
    case PMSTAT_get_pxstat:
        return get_p_statistics(f, &request->u.getpx);
    case PMSTAT_reset_pxstat:
        reset_p_statistics(f);
        return 0;
    default:
        return -XEN_ENOSYS;
    }
}
