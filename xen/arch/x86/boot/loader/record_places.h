/* The RAM in which the crash record outlasts the firmware and the boot loader. */
#pragma once

#include "common/console/crash_record.h"
#include "common/mem/early_heap.h"

/* Gives their number. The ranges are sorted. The caller must check that each place is free RAM. */
unsigned int record_places_choose(const struct frame_range *ram, unsigned int ranges,
                                  paddr_t places[CRASH_RECORD_COPIES]);
