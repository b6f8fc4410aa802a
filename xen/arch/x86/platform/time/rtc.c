/* Reads the battery clock, as UTC. This happens once, before dom0 runs and takes it over. */
#include "arch/x86/hw/hw.h"
#include "arch/x86/platform/machine.h"
#include "arch/x86/platform/time/clock.h"
#include "common/port/time.h"
#include "lib/string.h"

#define RTC_INDEX_PORT 0x70
#define RTC_DATA_PORT  0x71

#define RTC_SECOND   0x0
#define RTC_MINUTE   0x2
#define RTC_HOUR     0x4
#define RTC_DAY      0x7
#define RTC_MONTH    0x8
#define RTC_YEAR     0x9
#define RTC_STATUS_A 0xa
#define RTC_STATUS_B 0xb

#define A_UPDATING 0x80
#define B_24_HOURS 0x02
#define B_BINARY   0x04
#define HOUR_PM    0x80

static unsigned int read_register(unsigned int index)
{
    hw_out(RTC_INDEX_PORT, 1, index);
    return hw_in(RTC_DATA_PORT, 1);
}

static unsigned int decode(unsigned int value, unsigned int mode)
{
    return mode & B_BINARY ? value : value / 16 * 10 + value % 16;
}

static struct date read_date(void)
{
    unsigned int mode = read_register(RTC_STATUS_B), hour = read_register(RTC_HOUR);
    unsigned int century = 0;
    struct date date = {
        .year = decode(read_register(RTC_YEAR), mode),
        .month = decode(read_register(RTC_MONTH), mode),
        .day = decode(read_register(RTC_DAY), mode),
        .hour = decode(hour & ~HOUR_PM, mode),
        .minute = decode(read_register(RTC_MINUTE), mode),
        .second = decode(read_register(RTC_SECOND), mode),
    };

    if (!(mode & B_24_HOURS))
        date.hour = date.hour % 12 + (hour & HOUR_PM ? 12 : 0);
    if (acpi.rtc_century_index)
        century = decode(read_register(acpi.rtc_century_index), mode);
    if (century < 20 || century > CALENDAR_LAST_YEAR / 100)
        century = date.year < CALENDAR_FIRST_YEAR % 100 ? 20 : 19;
    date.year += 100 * century;
    return date;
}

bool rtc_read(struct date *date)
{
    /* An update takes 2 ms, but a missing clock seems to be updating for ever. */
    nanos_t give_up = arch_now() + MILLISECONDS(20);

    for (unsigned int tries = 0; tries < 100 || arch_now() < give_up; tries++) {
        if (read_register(RTC_STATUS_A) & A_UPDATING)
            continue;
        *date = read_date();

        struct date again = read_date();

        if (!memcmp(date, &again, sizeof(again)))
            return true;
    }
    return false;
}
