/* The `cpufreq=` option: drivers with `;` between them, each with its settings after `:` or `,`. */
#include "arch/x86/platform/frequency/frequency.h"
#include "common/console/console.h"
#include "lib/options.h"
#include "lib/string.h"

const char *const governor_names[GOVERNORS] = {
    [GOVERNOR_ONDEMAND] = "ondemand",
    [GOVERNOR_PERFORMANCE] = "performance",
    [GOVERNOR_POWERSAVE] = "powersave",
    [GOVERNOR_USERSPACE] = "userspace",
};

struct frequency_options frequency_options = { .allows_autonomous = true,
                                               .allows_p_states = true,
                                               .max_khz = UINT32_MAX };

static bool parse_khz(const char *item, const char *prefix, uint32_t *khz)
{
    const char *value = string_after(item, prefix);
    unsigned long number;

    if (!value || !parse_number(value, &number) || number > UINT32_MAX)
        return false;
    *khz = number;
    return true;
}

/* The log is the same with `verbose`, and duty cycling stays as the firmware set it. */
static bool parse_setting(const char *item, struct frequency_options *options)
{
    int governor = string_index(item, governor_names, GOVERNORS);
    bool ignored;

    if (governor >= 0)
        options->governor = governor;
    return governor >= 0 || parse_khz(item, "maxfreq=", &options->max_khz) ||
           parse_khz(item, "minfreq=", &options->min_khz) ||
           parse_named_boolean(item, "verbose", &ignored) ||
           parse_named_boolean(item, "hdc", &ignored);
}

static bool parse_word(const char *word, struct frequency_options *options, bool *names_driver)
{
    bool on = true;

    if (!strcmp(word, "hwp") || !strcmp(word, "amd-cppc")) {
        options->allows_autonomous = options->allows_p_states = true;
    } else if (!strcmp(word, "xen") || parse_boolean(word, &on)) {
        options->allows_p_states |= on;
    } else if (!strcmp(word, "dom0-kernel")) {
        printk("cpufreq=dom0-kernel is taken as cpufreq=none: dom0 cannot set the frequency");
    } else if (strcmp(word, "none") != 0) {
        return parse_setting(word, options);
    }
    *names_driver = true;
    return true;
}

static bool parse_cpufreq(const char *value)
{
    struct frequency_options options = { .max_khz = UINT32_MAX };
    bool names_driver = false;

    do {
        size_t length = string_span_until(value, ";:,");
        char word[OPTION_SIZE];

        string_copy(word, value, MIN(length + 1, sizeof(word)));
        if (!parse_word(word, &options, &names_driver))
            return false;
        value += length;
    } while (*value && *++value);

    if (!names_driver)
        options.allows_autonomous = options.allows_p_states = true;
    frequency_options = options;
    return true;
}
BOOT_OPTION("cpufreq", parse_cpufreq);
