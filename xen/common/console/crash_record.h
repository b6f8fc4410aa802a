/*
 * The end of the log, kept in RAM that outlasts a warm reset, and what the last boot left there.
 * Only the console calls these functions, with its lock held or after a panic has seized it.
 */
#pragma once

#include "lib/types.h"

#define CRASH_RECORD_SIZE   KIB(64)
#define CRASH_RECORD_COPIES 2

/* Each place has CRASH_RECORD_SIZE bytes, and is the record's for good. There may be none. */
void crash_record_open(void *const places[], unsigned int count);

/* Whether the last boot left a record, and did not end with a shutdown. */
bool crash_record_was_found(void);

void crash_record_add(const char *text, size_t length);

/* A boot that ends with neither of these was reset from outside, or by a triple fault. */
void crash_record_note_crash(void);
void crash_record_note_shutdown(void); /* does not undo the other */
