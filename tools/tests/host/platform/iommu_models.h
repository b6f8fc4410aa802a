/*
 * One VT-d or AMD-Vi unit, as the specifications describe it. Its registers are plain memory, so it
 * acts when the hypervisor pauses to wait for it. It caches all that it may.
 */
#pragma once

#include "lib/types.h"

extern uint64_t unit_registers[4 * PAGE_SIZE / 8];

#define UNIT64(offset) unit_registers[(offset) / 8]
#define UNIT32(offset) ((uint32_t *)unit_registers)[(offset) / 4]

#define VTD_STATUS     UNIT32(0x1c)
#define VTD_PROTECTION UNIT32(0x64)
#define AMD_CONTROL    UNIT64(0x18)

struct destination {
    uint32_t apic_id;
    unsigned int vector; /* 0 if the message is blocked */
};

void vtd_plug_in(bool has_x2apic);
struct destination vtd_remap(uint16_t source, uint32_t address, uint32_t data);

void amd_vi_plug_in(bool has_x2apic);
struct destination amd_vi_remap(uint16_t source, uint32_t address, uint32_t data);
