/*
 * Which known weaknesses the host's CPU has. These answers follow from cpu_features alone, and not
 * from any option or defence. docs/security.md explains each name, and control/weaknesses_report.c
 * says which of them stay open.
 */
#pragma once

#include "lib/types.h"

/* A load that faults still hands its data to later instructions. */
bool affected_by_meltdown(void);
bool affected_by_l1tf(void);

/* Stale data can be sampled from the CPU's internal buffers. */
bool affected_by_mds(void);
bool affected_by_taa(void);
bool affected_by_mmio_stale_data(void);
bool affected_by_rfds(void);
bool affected_by_tsa(void);
bool affected_by_srbds(void);
bool affected_by_gds(void);
bool gds_lacks_microcode(void);

/* A guest can steer the prediction of someone else's branches or loads. */
bool affected_by_retbleed(void);
bool affected_by_bhi(void);
bool affected_by_its(void);
bool affected_by_srso(void);
bool affected_by_store_bypass(void);

/* One unit of the CPU keeps a value that the next user can see. */
bool affected_by_zenbleed(void);
bool affected_by_divider_leak(void);
