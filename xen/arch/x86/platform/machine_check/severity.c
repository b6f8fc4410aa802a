/*
 * Judges one error, by the machine-check chapters of Intel's SDM (volume 3) and AMD's APM (volume
 * 2).
 *
 * Memory that ECC cannot correct is marked as *poison*. That harms nobody until a CPU *consumes*
 * it, by loading or fetching it. A patrol scrubber, which reads all memory in the background, often
 * finds it first.
 */
#include "arch/x86/platform/machine_check/severity.h"

/* Intel's MSR_MC_MISC says how exact the address is, and of what kind. */
#define MISC_LOWEST_VALID_BIT(misc) ((misc) % 64)
#define MISC_ADDRESS_MODE(misc)     ((misc) >> 6 & 7)
#define ADDRESS_MODE_PHYSICAL       2

#define AMD_NORTHBRIDGE_BANK      4
#define AMD_EXTENDED_CODE(status) ((status) >> 16 & 0x1f)
#define AMD_CODE_DRAM_ECC         8

static bool data_is_lost(const struct error_rules *rules, const struct bank_error *error)
{
    return error->status & STATUS_UNCORRECTED || (rules->amd && error->status & STATUS_DEFERRED);
}

static bool address_is_physical(const struct error_rules *rules, const struct bank_error *error)
{
    if (!rules->amd)
        return error->status & STATUS_HAS_MISC &&
               MISC_ADDRESS_MODE(error->misc) == ADDRESS_MODE_PHYSICAL &&
               MISC_LOWEST_VALID_BIT(error->misc) <= PAGE_SHIFT;
    if (!rules->scalable && error->bank == AMD_NORTHBRIDGE_BANK)
        return AMD_EXTENDED_CODE(error->status) == AMD_CODE_DRAM_ECC;

    /* Zen's memory controllers give an address within their own channel. */
    return error->status & STATUS_POISON;
}

mfn_t error_frame(const struct error_rules *rules, const struct bank_error *error)
{
    if (!data_is_lost(rules, error) || !(error->status & STATUS_HAS_ADDRESS) ||
        !address_is_physical(rules, error))
        return INVALID_MFN;

    /* AMD keeps other facts in the register's top bits. */
    return paddr_to_mfn(error->address & (BIT(rules->physical_bits) - 1));
}

static enum severity intel_severity(const struct error_rules *rules, const struct bank_error *error)
{
    if (!(error->status & STATUS_ACTION_REQUIRED))
        return SEVERITY_LATENT;
    if (error->status & STATUS_OVERFLOW || mfn_is_invalid(error_frame(rules, error)))
        return SEVERITY_FATAL;

    /* The threads of a core share banks, and the one that is not affected is told so. */
    if ((error->global & (GLOBAL_CAN_RESTART | GLOBAL_IS_CULPRIT)) == GLOBAL_CAN_RESTART)
        return SEVERITY_LATENT;
    return SEVERITY_CONSUMED;
}

static enum severity amd_severity(const struct error_rules *rules, const struct bank_error *error)
{
    if (error->status & STATUS_DEFERRED)
        return SEVERITY_LATENT;
    if (error->status & STATUS_OVERFLOW && !rules->survives_overflow)
        return SEVERITY_FATAL;
    return SEVERITY_CONSUMED;
}

enum severity error_severity(const struct error_rules *rules, const struct bank_error *error)
{
    if (!data_is_lost(rules, error))
        return SEVERITY_CORRECTED;

    /* What raised no machine check has stopped no code. */
    if (!error->global || !(error->status & STATUS_UNCORRECTED))
        return SEVERITY_LATENT;
    if (error->status & STATUS_CONTEXT_CORRUPT || !rules->contains_errors)
        return SEVERITY_FATAL;
    if (!(error->status & STATUS_ENABLED))
        return SEVERITY_LATENT;
    return rules->amd ? amd_severity(rules, error) : intel_severity(rules, error);
}
