/* Dates in the Gregorian calendar. */
#pragma once

#include "lib/types.h"

struct date {
    unsigned int year, month, day; /* months and days count from 1 */
    unsigned int hour, minute, second;
};

struct date calendar_date(uint64_t seconds_since_1970);
