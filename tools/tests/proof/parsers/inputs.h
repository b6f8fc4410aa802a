/*
 * Unknown inputs for Eva.
 *
 * Eva keeps a range for each variable, and no relation between two of them. So a harness takes each
 * length as a case of its own, by a `split`, and allocates exactly that many bytes for it. A read
 * before or beyond the input is then an alarm at every length.
 */
#pragma once

/* Frama-C's own headers, whose contracts check the arguments of memcpy() and the like. */
#include <__fc_builtin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/console/console.h"

/* Each read gives any value. */
static volatile unsigned long any;

#define any_between(low, high) Frama_C_size_t_interval(low, high)
#define make_any(object)       Frama_C_make_unknown((char *)&(object), sizeof(object))

/* The contract of printf() checks that each %s has a string. */
#define printk(...)        printf(__VA_ARGS__)
#define log_at(level, ...) printf(__VA_ARGS__)

/* These have no undefined case, and the proofs hold whatever they give. */
static bool any_arithmetic(unsigned long a, unsigned long b, unsigned long *result)
{
    *result = any;
    return any;
}

#define __builtin_add_overflow(a, b, result) any_arithmetic(a, b, result)
#define __builtin_sub_overflow(a, b, result) any_arithmetic(a, b, result)
#define __builtin_mul_overflow(a, b, result) any_arithmetic(a, b, result)

static void *any_bytes(size_t size)
{
    char *bytes = malloc(size);

    if (size)
        Frama_C_make_unknown(bytes, size);
    return bytes;
}

/* Only with -eva-ilevel=256 can Eva tell that a character is anything but NUL. */
static char *any_text(size_t length)
{
    char *text = malloc(length + 1);

    /*@ loop unroll length; */
    for (size_t i = 0; i < length; i++)
        text[i] = any ? (char)(any % 127 + 1) : (char)(any % 128 - 128);
    text[length] = '\0';
    return text;
}

/* Runs a check once for each size, each time from the same state. */
static void for_sizes(size_t smallest, size_t largest, void (*check)(size_t size))
{
    size_t size = any_between(smallest, largest);

    /*@ split size; */
    check(size);
    Frama_C_show_each_size(smallest, largest, size);
}

static void prove(void);

/* A case that stops early proves nothing, so eva.py looks for the end of each in the log. */
void main(void)
{
    prove();
    Frama_C_show_each_end();
}
