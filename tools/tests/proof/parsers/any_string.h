/* Stands in for string.c, with all that strings.c shows it may do, but in few cases. */
#pragma once

#include "inputs.h"

#include "lib/string.h"

/* Frama-C's strlen() raises an alarm unless it is given a string. */

int strcmp(const char *left, const char *right)
{
    strlen(left);
    strlen(right);
    return any;
}

int string_index(const char *text, const char *const *names, size_t count)
{
    strlen(text);
    return (int)(any % (count + 1)) - 1;
}

const char *string_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);

    return strlen(text) >= length && any ? text + length : NULL;
}

size_t string_span_until(const char *text, const char *stops)
{
    size_t span = any % (strlen(text) + 1);

    /*@ split span; */
    return span;
}

void string_copy(char *to, const char *from, size_t size)
{
    size_t length = strlen(from);

    length = MIN(length, size - 1);
    memcpy(to, from, length);
    to[length] = '\0';
}
