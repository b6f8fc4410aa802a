/* Loading microcode from a boot module, and the steps of any load. A PV dom0 cannot do it. */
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

/* Of the calling CPU. Intel's platform is one bit of eight; AMD has none. */
uint32_t microcode_revision(void);
uint32_t microcode_platform(void);

/* The newest update for the calling CPU in its vendor's file, or an empty blob. */
struct blob microcode_find_update(struct blob file);

/* Why the calling CPU must not be given this update, or NULL. */
const char *microcode_hazard(struct blob update);

/* The update must be aligned to 16 bytes. Returns false if the calling CPU refused it. */
bool microcode_apply(struct blob update, bool even_if_older);

/* The file formats. Each of these gives an empty blob if there is no match. */

/* The newest whole update for a CPU, by CPUID leaf 1's EAX. `platform` has one bit set. */
struct blob intel_find_update(struct blob file, uint32_t signature, uint32_t platform);
struct blob amd_find_update(struct blob file, uint32_t signature);

/* Both vendors' updates have their revision here. */
#define UPDATE_REVISION   4
#define INTEL_HEADER_SIZE 48
