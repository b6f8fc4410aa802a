/* What the files of the machine share, and tests do not need. */
#pragma once

#include "machine/cpu.h"
#include "machine/devices.h"
#include "machine/machine.h"
#include "test.h"

/* apic.c */

bool apic_has_request(const struct fake_cpu *cpu);

/* The selected CPU's most urgent interrupt, which is then no longer requested; or 0. */
unsigned int apic_take_request(void);

/* Acts on a write to an MSR, if it is the APIC's. */
void apic_note_write(uint32_t msr, uint64_t value);

/* clocks.c */

/* When the selected CPU's TSC comes to this value, rounded down to a nanosecond. */
nanos_t time_of_tsc(uint64_t tsc);

/* Leaves *value alone if the port is no clock's. */
void clocks_read_port(uint16_t port, uint32_t *value);
void clocks_write_port(uint16_t port, uint32_t value);
void *hpet_registers(void);

/* cpuid.c */
uint64_t msr_at_reset(uint32_t index);

/* firmware.c */
void firmware_write_tables(unsigned int cpu_total);

/* ioapic.c */
void *ioapic_registers(void);

/* log.c */
NORETURN void machine_stop(const char *reason);

/* ram.c */
void ram_start_heap(void);

/* objects.c */
void objects_start_watching(void);

/* run.c */

/* Lets the CPUs run until none has anything to do at the present time. None is left entered. */
void machine_settle(void);

/* switcher.c */

/* Lets the selected CPU do the first thing that a kick makes it do: answer shootdowns. */
void cpu_serve_flushes(void);
