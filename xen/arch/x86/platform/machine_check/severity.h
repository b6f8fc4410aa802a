/* What an error in a bank means. These are pure decisions: banks.c does the reading. */
#pragma once

#include "lib/types.h"

/* MSR_MCG_STATUS. */
#define GLOBAL_CAN_RESTART BIT(0) /* the interrupted code may resume */
#define GLOBAL_IS_CULPRIT  BIT(1) /* the interrupted instruction met the error */
#define GLOBAL_IN_PROGRESS BIT(2)
#define GLOBAL_IS_LOCAL    BIT(3) /* no other CPU has been interrupted */

/* MSR_MC_STATUS. */
#define STATUS_VALID           BIT(63)
#define STATUS_OVERFLOW        BIT(62) /* the record of a further error was lost */
#define STATUS_UNCORRECTED     BIT(61)
#define STATUS_ENABLED         BIT(60) /* for raising a machine check */
#define STATUS_HAS_MISC        BIT(59)
#define STATUS_HAS_ADDRESS     BIT(58)
#define STATUS_CONTEXT_CORRUPT BIT(57)
#define STATUS_ACTION_REQUIRED BIT(55) /* Intel's */
#define STATUS_DEFERRED        BIT(44) /* AMD's: uncorrected, and not consumed */
#define STATUS_POISON          BIT(43) /* AMD's: poison was consumed */

/* The rules by which this host's CPUs report. */
struct error_rules {
    bool amd;
    bool scalable;          /* AMD's banks from Zen on */
    bool contains_errors;   /* bad data is marked as poison, and never used unnoticed */
    bool survives_overflow; /* AMD's promise that no fatal error is among those lost */
    unsigned int physical_bits;
};

/* The registers of one bank, and where they were read. */
struct bank_error {
    unsigned int cpu, bank;
    uint64_t global; /* 0 unless a machine check brought it to light */
    uint64_t status, address, misc, tsc;
};

/* In rising order. */
enum severity {
    SEVERITY_CORRECTED,
    SEVERITY_LATENT,   /* data is lost, but this CPU has not used it */
    SEVERITY_CONSUMED, /* the interrupted code asked for that data, and nothing else is harmed */
    SEVERITY_FATAL
};

enum severity error_severity(const struct error_rules *rules, const struct bank_error *error);

/* The frame whose data is lost, which need not be RAM; or INVALID_MFN if the bank does not say. */
mfn_t error_frame(const struct error_rules *rules, const struct bank_error *error);
