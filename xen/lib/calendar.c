/* Dates in the Gregorian calendar, in UTC. */
#include "lib/calendar.h"

#define SECONDS_PER_DAY (24UL * 60 * 60)

static unsigned int days_in_month(unsigned int year, unsigned int month)
{
    static const uint8_t days[] = { 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 };
    bool leap_year = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);

    return days[month - 1] + (month == 2 && leap_year);
}

struct date calendar_date(uint64_t seconds_since_1970)
{
    uint64_t days = seconds_since_1970 / SECONDS_PER_DAY;
    unsigned int seconds = seconds_since_1970 % SECONDS_PER_DAY;
    struct date date = {
        .year = CALENDAR_FIRST_YEAR,
        .month = 1,
        .hour = seconds / 3600,
        .minute = seconds / 60 % 60,
        .second = seconds % 60,
    };

    while (days >= days_in_month(date.year, date.month)) {
        days -= days_in_month(date.year, date.month);
        date.year += date.month / 12;
        date.month = date.month % 12 + 1;
    }
    date.day = days + 1;
    return date;
}

int64_t calendar_seconds(const struct date *date)
{
    if (date->year < CALENDAR_FIRST_YEAR || date->year > CALENDAR_LAST_YEAR || date->month < 1 ||
        date->month > 12)
        return -1;
    if (date->day < 1 || date->day > days_in_month(date->year, date->month))
        return -1;
    if (date->hour > 23 || date->minute > 59 || date->second > 59)
        return -1;

    int64_t days = date->day - 1;

    for (unsigned int year = CALENDAR_FIRST_YEAR; year < date->year; year++)
        days += 365 + days_in_month(year, 2) - 28;
    for (unsigned int month = 1; month < date->month; month++)
        days += days_in_month(date->year, month);
    return ((days * 24 + date->hour) * 60 + date->minute) * 60 + date->second;
}
