/* The TSC, the PM timer, the HPET and the PIT, which all follow machine.now; and the CMOS. */
#include "machine/parts.h"

#define PM_TIMER_HZ 3579545
#define HPET_HZ     14318180
#define PIT_HZ      1193182

#define PIT_CHANNEL_0 0x40
#define PIT_COMMAND   0x43
#define CMOS_INDEX    0x70
#define CMOS_DATA     0x71

/* Indices of 32-bit words. */
#define HPET_PERIOD  1
#define HPET_CONFIG  4
#define HPET_COUNTER 60

#define HPET_READ_TIME 500

static uint32_t hpet[256] = { [HPET_PERIOD] = 1000000000000000 / HPET_HZ };
static uint16_t pit_latch;
static bool pit_gave_low_byte;
static uint8_t cmos_index;

static uint64_t ticks_at(uint64_t hz)
{
    return (__uint128_t)READ_ONCE(machine.now) * hz / SECONDS(1);
}

uint64_t hw_read_tsc(void)
{
    /* A read of the HPET is a plain load, which goes unseen. Its readers read the TSC around it. */
    if (hpet[HPET_CONFIG] & 1) {
        machine.now += HPET_READ_TIME;
        hpet[HPET_COUNTER] = ticks_at(HPET_HZ);
    }
    return ticks_at(machine.tsc_hz) + selected_cpu->tsc_skew;
}

nanos_t time_of_tsc(uint64_t tsc)
{
    return (__uint128_t)(tsc - selected_cpu->tsc_skew) * SECONDS(1) / machine.tsc_hz;
}

void *hpet_registers(void)
{
    return hpet;
}

void clocks_read_port(uint16_t port, uint32_t *value)
{
    if (port == PM_TIMER_PORT) {
        *value = ticks_at(PM_TIMER_HZ) & 0xffffff;
    } else if (port == CMOS_DATA) {
        *value = devices.cmos[cmos_index];
    } else if (port == PIT_CHANNEL_0 && devices.has_pit) {
        pit_gave_low_byte = !pit_gave_low_byte;
        *value = pit_gave_low_byte ? pit_latch & 0xff : pit_latch >> 8;
    }
}

void clocks_write_port(uint16_t port, uint32_t value)
{
    if (port == PIT_COMMAND)
        pit_latch = -ticks_at(PIT_HZ);
    else if (port == CMOS_INDEX)
        cmos_index = value % sizeof(devices.cmos);
}
