/* xenpm's requests about frequency, as in Xen 4.17 to 4.20. 4.18 added the parts about levels. */
#pragma once

#include "lib/types.h"

/* 4.21 lays them out anew, and is not served. */
#define LAST_SYSCTL_WITH_THESE_LAYOUTS 0x15
#define FIRST_MINOR_WITH_LEVELS        18

#define PM_NAME_SIZE  16
#define PM_SET_LEVELS 0x15

struct pm_governor_view {
    uint32_t current_khz;
    char governor[PM_NAME_SIZE];
    uint32_t max_khz, min_khz;
    union {
        uint32_t chosen_khz;
        struct {
            uint32_t longest_sample_us, shortest_sample_us, sample_us, busy_percent;
        };
    };
};

#define PM_HAS_WINDOW BIT(0)

struct pm_level_view {
    uint32_t features;
    uint32_t lowest, efficient, nominal, highest;
    uint32_t min, max, desired, thrift, window;
};

struct pm_parameters {
    /* The lengths of the three arrays, and their addresses. */
    uint32_t cpu_count, frequency_count, governor_count;
    uint64_t cpus, frequencies, governors;

    char driver[PM_NAME_SIZE];
    uint32_t current_khz, fastest_khz, slowest_khz;
    union {
        struct pm_governor_view by_governor;
        struct pm_level_view by_levels; /* if the driver is "hwp" */
    };
    int32_t turbo;
};

#define PM_GIVES_MIN     BIT(0)
#define PM_GIVES_MAX     BIT(1)
#define PM_GIVES_DESIRED BIT(2)
#define PM_GIVES_THRIFT  BIT(3)
#define PM_GIVES_WINDOW  BIT(4)
#define PM_GIVES_ANY     0x1fU
#define PM_PRESET_SHIFT  28
#define PM_MAX_WINDOW    0x3ff

enum pm_preset {
    PM_PRESET_NONE,
    PM_PRESET_BALANCE,
    PM_PRESET_POWERSAVE,
    PM_PRESET_PERFORMANCE
};

struct pm_levels {
    uint32_t given; /* PM_GIVES_*, and a preset */
    uint32_t min, max, desired, thrift, window;
};
