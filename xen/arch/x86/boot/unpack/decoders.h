/* What the files that unpack dom0's kernel share. */
#pragma once

#include "lib/types.h"

struct bytes {
    const uint8_t *start;
    size_t size;
};

enum decode_result {
    DECODE_DONE,
    DECODE_NO_ROOM, /* the output holds the start of the data */
    DECODE_NO_MEMORY,
    DECODE_TRUNCATED,
    DECODE_DAMAGED,
    DECODE_UNSUPPORTED,
};

/* *size is the room in the output, and after DECODE_DONE its length. Trailing input is ignored. */
enum decode_result decode_gzip(struct bytes input, uint8_t *output, size_t *size);
enum decode_result decode_xz(struct bytes input, uint8_t *output, size_t *size);
enum decode_result decode_lz4(struct bytes input, uint8_t *output, size_t *size);
enum decode_result decode_zstd(struct bytes input, uint8_t *output, size_t *size);

/* The decoders may be called only between these two. */
void decoders_begin(void);
void decoders_end(void);

static inline uint32_t read_le32(const uint8_t *at)
{
    return at[0] | at[1] << 8 | at[2] << 16 | (uint32_t)at[3] << 24;
}
