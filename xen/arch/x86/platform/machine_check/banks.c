/*
 * Sets up and reads the banks. A fault in a machine check's handler would unblock NMIs, so only
 * registers that the CPU says it has are read. The accesses can still bear a fault, since an outer
 * hypervisor may not be so exact.
 */
#include "arch/x86/platform/machine_check/banks.h"

#include "arch/x86/cpu/features.h"
#include "arch/x86/hw/hw.h"
#include "common/console/console.h"
#include "common/cpu.h"

#define FEATURE_MCA BIT(14) /* leaf 1, EDX */

#define AMD_RAS_LEAF          0x80000007 /* its EBX has these */
#define AMD_OVERFLOW_RECOVERY BIT(0)
#define AMD_CONTAINMENT       BIT(1)
#define AMD_SCALABLE_BANKS    BIT(3)

#define MAX_BANKS 32 /* the range of those MSRs */

#define CAP_HAS_CTL      BIT(8)
#define CAP_HAS_RECOVERY BIT(24)
#define CAP_HAS_LOCAL    BIT(27)

#define FEATURE_CONTROL_LOCKED      BIT(0)
#define FEATURE_CONTROL_ALLOW_LOCAL BIT(20)
#define EXTENDED_CONTROL_LOCAL      BIT(0)

struct error_rules error_rules;
uint64_t bank_capabilities;

static uint64_t read_or_zero(uint32_t msr)
{
    uint64_t value;

    return hw_try_read_msr(msr, &value) ? value : 0;
}

unsigned int bank_count(void)
{
    return MIN(bank_capabilities & 0xff, MAX_BANKS);
}

static void learn_rules(void)
{
    bool amd = cpu_features.vendor == VENDOR_AMD;
    uint32_t ras =
        amd && hw_cpuid(0x80000000, 0).a >= AMD_RAS_LEAF ? hw_cpuid(AMD_RAS_LEAF, 0).b : 0;

    bank_capabilities = read_or_zero(MSR_MCG_CAP);
    error_rules = (struct error_rules){
        .amd = amd,
        .scalable = ras & AMD_SCALABLE_BANKS,
        .contains_errors = bank_capabilities & CAP_HAS_RECOVERY || ras & AMD_CONTAINMENT,
        .survives_overflow = ras & AMD_OVERFLOW_RECOVERY,
        .physical_bits = cpu_features.physical_bits,
    };
}

/* Intel's CPUs otherwise interrupt all of their number, for an error that only one has consumed. */
static void ask_for_local_machine_checks(void)
{
    const uint64_t needed = CAP_HAS_RECOVERY | CAP_HAS_LOCAL;
    const uint64_t allowed = FEATURE_CONTROL_LOCKED | FEATURE_CONTROL_ALLOW_LOCAL;

    if (!error_rules.amd && (bank_capabilities & needed) == needed &&
        (read_or_zero(MSR_FEATURE_CONTROL) & allowed) == allowed)
        hw_try_write_msr(MSR_MCG_EXTENDED_CTL,
                         read_or_zero(MSR_MCG_EXTENDED_CTL) | EXTENDED_CONTROL_LOCAL);
}

void banks_enable(void)
{
    if (!(hw_cpuid(1, 0).d & FEATURE_MCA))
        return;
    if (this_cpu()->id == 0)
        learn_rules();
    if (bank_capabilities & CAP_HAS_CTL)
        hw_try_write_msr(MSR_MCG_CTL, UINT64_MAX);
    ask_for_local_machine_checks();

    /* Before Nehalem, Intel's bank 0 is the firmware's to set up. */
    bool keeps_bank_0 = cpu_features.vendor == VENDOR_INTEL && cpu_features.family == 6 &&
                        cpu_features.model < 0x1a;

    for (unsigned int bank = keeps_bank_0; bank < bank_count(); bank++)
        hw_try_write_msr(MSR_MC_CTL(bank), UINT64_MAX);
}

bool bank_read(unsigned int bank, uint64_t global, struct bank_error *error)
{
    uint64_t status = read_or_zero(MSR_MC_STATUS(bank));

    if (!(status & STATUS_VALID))
        return false;
    *error = (struct bank_error){
        .cpu = this_cpu()->id,
        .bank = bank,
        .global = global,
        .status = status,
        .address = status & STATUS_HAS_ADDRESS ? read_or_zero(MSR_MC_ADDRESS(bank)) : 0,
        .misc = status & STATUS_HAS_MISC ? read_or_zero(MSR_MC_MISC(bank)) : 0,
        .tsc = hw_read_tsc(),
    };
    return true;
}

void bank_clear(unsigned int bank)
{
    hw_try_write_msr(MSR_MC_STATUS(bank), 0);
}

void log_bank_error(const struct bank_error *error)
{
    bool corrected = error_severity(&error_rules, error) == SEVERITY_CORRECTED;

    printk("Machine check on CPU %u, bank %u: %s, status %#lx, address %#lx, misc %#lx", error->cpu,
           error->bank, corrected ? "corrected" : "uncorrected", error->status, error->address,
           error->misc);
}
