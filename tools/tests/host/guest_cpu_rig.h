/* A made-up CPU and one guest on it, for the real policy, emulation and speculation code. */
#pragma once

#include "arch/x86/hw/fpu_instructions.h"
#include "arch/x86/pv/cpu/control_registers.h"
#include "arch/x86/pv/cpu/cpu_policy.h"
#include "arch/x86/pv/cpu/cpu_policy_ops.h"
#include "arch/x86/pv/cpu/cpu_state.h"
#include "arch/x86/pv/cpu/cpuid.h"
#include "arch/x86/pv/cpu/debug_registers.h"
#include "arch/x86/pv/cpu/fpu.h"
#include "arch/x86/pv/cpu/guest_msrs.h"
#include "arch/x86/pv/deliver.h"
#include "arch/x86/pv/descriptors.h"
#include "arch/x86/pv/emulate/emulate.h"
#include "arch/x86/pv/fast_paths.h"
#include "arch/x86/pv/segments.h"

/* The guest has four pages here. The last is read-only. */
#define RIG_MEMORY       0x10000UL
#define RIG_MEMORY_PAGES 4
#define RIG_OWN_MFN      1 /* the one frame that it may name by number */
#define NO_EXCEPTION     (-1)

struct rig {
    /* The CPU. Change these between rig_make_cpu() and rig_boot(). */
    struct cpuid_table cpuid;
    unsigned int threads_per_core;

    /* Its registers, and how often they were written. */
    unsigned long cr0, debug[8], bases[SEGMENT_BASES];
    uint64_t xcr0;
    struct fpu_image fpu;
    bool refuse_next_fpu_image;
    uint16_t selectors[DATA_SEGMENTS];
    unsigned int cr0_writes, xcr0_writes, debug_writes, return_stack_refills, cache_flushes;

    /* The guest. */
    uint8_t memory[RIG_MEMORY_PAGES * PAGE_SIZE];
    uint64_t gdt[8];
    struct entry_page entry; /* holds its mode */
    int exception;
    gva_t fault_address;
    unsigned int translations, crashes, fast_path_updates, blocks, yields;
    mfn_t root, dirty_mfn;
    int root_result, frame_references;

    /* Each read of a port gives the next number, from 0x81828384 on. */
    unsigned int port_reads, port_writes;
    uint16_t last_port;
    uint32_t last_written;
    int work_left;

    char log[4096];
};

extern struct rig rig;

enum rig_cpu {
    HASWELL,      /* with its first microcode: no speculation controls */
    SKYLAKE,      /* with TSX and late microcode */
    CASCADE_LAKE, /* AVX-512, enhanced IBRS, and immune to Meltdown and MDS */
    ZEN_2,
};

void rig_make_cpu(enum rig_cpu kind);
bool rig_option(const char *name, const char *value);

/* Starts the code under test as the boot CPU does. */
void rig_boot(void);

/* A vCPU in a domain of its own, in 64-bit kernel mode and not yet loaded. */
struct vcpu *rig_make_vcpu(bool privileged);

uint64_t *rig_msr(uint32_t msr);
unsigned int rig_msr_writes(uint32_t msr);
