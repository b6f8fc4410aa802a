/*
 * Stands in for blob.c, so that a file may have any size. Each read gives anything at all, and the
 * bytes themselves are out of reach: a parser that touches one directly gets an alarm.
 */
#pragma once

#include "inputs.h"

#include "lib/formats/blob.h"

static const uint8_t before_the_file[1];

#define OUT_OF_REACH (before_the_file + 1)

struct blob blob_slice(struct blob blob, size_t offset, size_t size)
{
    return any ? (struct blob){ OUT_OF_REACH, size } : EMPTY_BLOB;
}

void blob_read(struct blob blob, size_t offset, void *to, size_t size)
{
    if (any)
        Frama_C_make_unknown(to, size);
}

bool blob_is(struct blob blob, const void *bytes, size_t size)
{
    /*@ assert \valid_read((char *)bytes + (0 .. size - 1)); */
    return any;
}

uint32_t blob_word(struct blob blob, size_t offset)
{
    return any;
}
