/* Loading microcode from a boot module. A PV dom0 cannot do it. */
#pragma once

#include "lib/formats/blob.h"

/*
 * On the boot CPU, once the heap runs: keeps the update that `ucode=` asks for and loads it. The
 * caller then reads the CPU's features again.
 */
void microcode_init(const struct blob *modules, unsigned int count);

/* Whether `ucode=` named this module, which then is not the initrd. */
bool microcode_is_module(unsigned int index);

/* On each further CPU, before anything uses a feature that the update may have added. */
void microcode_load(void);

/* The file formats. Each of these gives an empty blob if there is no match. */

/* The newest whole update for a CPU, by CPUID leaf 1's EAX. `platform` has one bit set. */
struct blob intel_find_update(struct blob file, uint32_t signature, uint32_t platform);
struct blob amd_find_update(struct blob file, uint32_t signature);

/* Both vendors' updates have their revision here. */
#define UPDATE_REVISION   4
#define INTEL_HEADER_SIZE 48
