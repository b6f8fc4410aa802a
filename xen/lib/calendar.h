/* Dates in the Gregorian calendar. */
#pragma once

#include "lib/types.h"

#define CALENDAR_FIRST_YEAR 1970
#define CALENDAR_LAST_YEAR  2199

struct date {
    unsigned int year, month, day; /* months and days count from 1 */
    unsigned int hour, minute, second;
};

struct date calendar_date(uint64_t seconds_since_1970);

/* Seconds since 1970, or -1 unless it is a real date in the years above. */
int64_t calendar_seconds(const struct date *date);
