/* Finds where a faulting instruction resumes. */
#include "arch/x86/hw/recovery.h"

extern const struct recovery __start_recoveries[], __stop_recoveries[];

static unsigned long target_of(const int32_t *field)
{
    return (unsigned long)field + *field;
}

unsigned long hw_find_recovery(unsigned long rip)
{
    for (const struct recovery *entry = __start_recoveries; entry < __stop_recoveries; entry++) {
        if (target_of(&entry->instruction) == rip)
            return target_of(&entry->resume);
    }
    return 0;
}
