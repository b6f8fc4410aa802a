/* Reads and changes the settings of frequency and idle states. A refused request changes nothing.
 */
#include "arch/x86/control/xenpm/xenpm.h"
#include "arch/x86/platform/frequency/frequency.h"
#include "arch/x86/platform/idle/idle.h"
#include "arch/x86/platform/platform.h"
#include "common/control/releases/frequency_abi.h"
#include "common/control/releases/releases.h"
#include "common/port/guest_copy.h"
#include "lib/format.h"
#include "lib/string.h"

#define SHORTEST_SAMPLE_US 10000
#define LONGEST_SAMPLE_US  10000000
#define LEAST_BUSY_PERCENT 11

_Static_assert(offsetof(struct xen_sysctl_pm_op, u) + sizeof(struct pm_parameters) <=
                   sizeof(((struct xen_sysctl *)0)->u),
               "the parameters must fit in a sysctl");

static int copy_lists(const struct frequency *f, const struct pm_parameters *out)
{
    char governors[GOVERNORS * PM_NAME_SIZE] = "";
    uint32_t frequencies[MAX_P_STATES], cpu = f->cpu;

    for (unsigned int i = 0; i < f->count; i++)
        frequencies[i] = f->states[i].khz;
    for (unsigned int i = 0; i < GOVERNORS; i++) {
        size_t used = strlen(governors);

        format(governors + used, sizeof(governors) - used, "%s%s", i ? " " : "", governor_names[i]);
    }
    if (copy_to_guest(as_gva(out->cpus), &cpu, sizeof(cpu)) ||
        copy_to_guest(as_gva(out->frequencies), frequencies, f->count * sizeof(*frequencies)))
        return -XEN_EFAULT;
    return copy_to_guest(as_gva(out->governors), governors, sizeof(governors));
}

static struct pm_governor_view view_governor(const struct frequency *f, uint32_t current_khz)
{
    const struct frequency_settings *settings = &f->settings;
    struct pm_governor_view view = { .current_khz = current_khz,
                                     .max_khz = settings->max_khz,
                                     .min_khz = settings->min_khz,
                                     .longest_sample_us = LONGEST_SAMPLE_US,
                                     .shortest_sample_us = SHORTEST_SAMPLE_US,
                                     .sample_us = settings->sample_us,
                                     .busy_percent = settings->busy_percent };

    string_copy(view.governor, governor_names[settings->governor], sizeof(view.governor));
    if (settings->governor == GOVERNOR_USERSPACE)
        view.chosen_khz = settings->chosen_khz;
    return view;
}

static struct pm_level_view view_levels(const struct frequency *f)
{
    return (struct pm_level_view){ .features = f->has_window ? PM_HAS_WINDOW : 0,
                                   .lowest = f->lowest,
                                   .efficient = f->efficient,
                                   .nominal = f->nominal,
                                   .highest = f->highest,
                                   .min = f->request.min,
                                   .max = f->request.max,
                                   .desired = f->request.desired,
                                   .thrift = f->request.thrift,
                                   .window = f->request.window };
}

/* The caller learns the lengths of the lists from a first call, which gives EAGAIN. */
static int get_parameters(struct frequency *f, struct pm_parameters *out)
{
    uint64_t current_khz = f->states[READ_ONCE(f->current)].khz;

    if (out->cpu_count != 1 || out->frequency_count != f->count ||
        out->governor_count != GOVERNORS) {
        out->cpu_count = 1;
        out->frequency_count = f->count;
        out->governor_count = GOVERNORS;
        return -XEN_EAGAIN;
    }
    if (f->autonomous && frequency_average(f, &current_khz))
        return -XEN_ERESTART;

    out->current_khz = current_khz;
    out->fastest_khz = f->states[0].khz;
    out->slowest_khz = f->states[f->count - 1].khz;
    out->turbo = f->settings.turbo;

    /* The request does not tell 4.17's xenpm from a later one, which alone can show levels. */
    if (f->autonomous && reported_minor() >= FIRST_MINOR_WITH_LEVELS) {
        string_copy(out->driver, "hwp", sizeof(out->driver));
        out->slowest_khz = platform_tsc_khz(); /* which it prints as the base */
        out->by_levels = view_levels(f);
    } else {
        string_copy(out->driver, f->autonomous ? "autonomous" : "acpi-cpufreq", PM_NAME_SIZE);
        out->by_governor = view_governor(f, current_khz);
    }
    return copy_lists(f, out);
}

static int set_governor(struct frequency *f, const char *unterminated)
{
    char name[PM_NAME_SIZE + 1] = "";

    for (unsigned int i = 0; i < PM_NAME_SIZE; i++) {
        char letter = unterminated[i];

        name[i] = letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
    }

    int governor = string_index(name, governor_names, GOVERNORS);

    if (governor < 0)
        return -XEN_EINVAL;
    WRITE_ONCE(f->settings.governor, governor);
    frequency_settings_changed(f);
    return 0;
}

static int set_parameter(struct frequency *f, uint32_t which, uint32_t value)
{
    struct frequency_settings *settings = &f->settings;
    uint32_t khz = MIN(MAX(value, f->states[f->count - 1].khz), f->states[0].khz);
    bool samples = settings->governor == GOVERNOR_ONDEMAND && !f->autonomous;

    if (which == SCALING_MAX_FREQ && khz >= settings->min_khz)
        WRITE_ONCE(settings->max_khz, khz);
    else if (which == SCALING_MIN_FREQ && khz <= settings->max_khz)
        WRITE_ONCE(settings->min_khz, khz);
    else if (which == SCALING_SETSPEED && settings->governor == GOVERNOR_USERSPACE)
        WRITE_ONCE(settings->chosen_khz, khz);
    else if (which == SAMPLING_RATE && samples && value >= SHORTEST_SAMPLE_US &&
             value <= LONGEST_SAMPLE_US)
        WRITE_ONCE(settings->sample_us, value);
    else if (which == UP_THRESHOLD && samples && value >= LEAST_BUSY_PERCENT && value <= 100)
        WRITE_ONCE(settings->busy_percent, value);
    else
        return -XEN_EINVAL;
    frequency_settings_changed(f);
    return 0;
}

static struct level_request preset_request(const struct frequency *f, enum pm_preset preset)
{
    switch (preset) {
    case PM_PRESET_BALANCE:
        return (struct level_request){ f->lowest, f->highest, .thrift = THRIFT_BALANCED };
    case PM_PRESET_POWERSAVE:
        return (struct level_request){ f->lowest, f->lowest, .thrift = UINT8_MAX };
    case PM_PRESET_PERFORMANCE:
        return (struct level_request){ f->highest, f->highest, .thrift = 0 };
    default:
        return f->request;
    }
}

/* A preset comes first, and then each field that is given. */
static int set_levels(struct frequency *f, struct pm_levels *levels)
{
    uint32_t preset = levels->given >> PM_PRESET_SHIFT;
    uint32_t fields = levels->given & (BIT(PM_PRESET_SHIFT) - 1);
    struct level_request request = preset_request(f, preset);

    if (!f->autonomous)
        return -XEN_EOPNOTSUPP;
    if (preset > PM_PRESET_PERFORMANCE || (fields & ~PM_GIVES_ANY) ||
        (levels->min | levels->max | levels->desired | levels->thrift) > UINT8_MAX ||
        levels->window > PM_MAX_WINDOW)
        return -XEN_EINVAL;

    /* The caller sees from the cleared bit that the CPU has no window. */
    if (!f->has_window)
        levels->given &= ~PM_GIVES_WINDOW;
    if (levels->given & PM_GIVES_MIN)
        request.min = levels->min;
    if (levels->given & PM_GIVES_MAX)
        request.max = levels->max;
    if (levels->given & PM_GIVES_DESIRED)
        request.desired = levels->desired;
    if (levels->given & PM_GIVES_THRIFT)
        request.thrift = levels->thrift;
    if (levels->given & PM_GIVES_WINDOW)
        request.window = levels->window;
    __atomic_store(&f->request, &request, __ATOMIC_RELAXED);
    frequency_notify(f);
    return 0;
}

static int set_turbo(struct frequency *f, bool on)
{
    if (!f->has_turbo)
        return -XEN_EOPNOTSUPP;
    WRITE_ONCE(f->settings.turbo, on);
    frequency_notify(f);
    return 0;
}

static int control_frequency(struct frequency *f, struct xen_sysctl_pm_op *request)
{
    union {
        struct pm_parameters parameters;
        struct pm_levels levels;
    } own_form;
    int result;

    switch (request->cmd) {
    case GET_CPUFREQ_PARA:
    case PM_SET_LEVELS:
        memcpy(&own_form, &request->u, sizeof(own_form));
        result = request->cmd == PM_SET_LEVELS ? set_levels(f, &own_form.levels)
                                               : get_parameters(f, &own_form.parameters);
        memcpy(&request->u, &own_form, sizeof(own_form));
        return result;
    case SET_CPUFREQ_GOV:
        return set_governor(f, request->u.set_gov.scaling_governor);
    case SET_CPUFREQ_PARA:
        return set_parameter(f, request->u.set_para.ctrl_type, request->u.set_para.ctrl_value);
    case GET_CPUFREQ_AVGFREQ:
        return frequency_average(f, &request->u.get_avgfreq);
    case XEN_SYSCTL_pm_op_enable_turbo:
    case XEN_SYSCTL_pm_op_disable_turbo:
        return set_turbo(f, request->cmd == XEN_SYSCTL_pm_op_enable_turbo);
    default:
        return -XEN_ENOSYS;
    }
}

/* In place of a CPU these name the limit: 0 for the depth, and 1 for the substate. */
static int control_idle_limit(struct xen_sysctl_pm_op *request)
{
    uint32_t *limit = request->cpuid ? &idle_settings.max_substate : &idle_settings.max_depth;

    if (request->cpuid > 1)
        return -XEN_EINVAL;
    if (request->cmd == XEN_SYSCTL_pm_op_get_max_cstate) {
        request->u.get_max_cstate = *limit;
        return 0;
    }
    WRITE_ONCE(*limit, request->u.set_max_cstate);

    /* Those that are asleep must choose again. */
    for_each_cpu (cpu, &started_cpus)
        arch_kick_cpu(cpu);
    return 0;
}

int xenpm_control(struct xen_sysctl_pm_op *request, uint32_t interface_version)
{
    struct frequency *f;

    if (request->cmd == XEN_SYSCTL_pm_op_get_max_cstate ||
        request->cmd == XEN_SYSCTL_pm_op_set_max_cstate)
        return control_idle_limit(request);
    if (request->cmd == XEN_SYSCTL_pm_op_set_sched_opt_smt ||
        ((request->cmd == GET_CPUFREQ_PARA || request->cmd == PM_SET_LEVELS) &&
         interface_version > LAST_SYSCTL_WITH_THESE_LAYOUTS))
        return -XEN_EOPNOTSUPP;
    return xenpm_find_frequency(request->cpuid, &f) ?: control_frequency(f, request);
}
