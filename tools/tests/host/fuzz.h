/*
 * A fuzzer is a test program that defines fuzz_run(), which draws every decision from one input.
 * One of its tests feeds it seeded random inputs, and `make fuzz` lets libFuzzer write them.
 */
#pragma once

#include "lib/types.h"

/* Starts from a clean state, since it runs many times in one process. */
void fuzz_run(void);

void fuzz_input(const uint8_t *bytes, size_t size);
void fuzz_seeded(unsigned int rounds, size_t input_size);

/* Once the input is used up, every choice is 0. */
bool more_choices(void);

/* Below `count`, which is at most 256. */
unsigned int choose(unsigned int count);
bool rarely(void);

/* Mostly a small number or one near a power of two. */
uint64_t choose_number(void);

void choose_bytes(void *bytes, size_t size);

/* Overwrites a few places, or none. */
void damage(void *bytes, size_t size);

#define CHOOSE_FROM(array) ((array)[choose(ARRAY_SIZE(array))])
