/* Bytes from a file that nobody has checked, and ways to read them that stay within their bounds.
 */
#pragma once

#include "lib/types.h"

struct blob {
    const uint8_t *bytes;
    size_t size;
};

#define EMPTY_BLOB ((struct blob){ 0 })

/* Empty unless all of it is there. */
struct blob blob_slice(struct blob blob, size_t offset, size_t size);

/* Leaves *to alone unless all of it is there. */
void blob_read(struct blob blob, size_t offset, void *to, size_t size);

/* Whether the blob is exactly these bytes. */
bool blob_is(struct blob blob, const void *bytes, size_t size);

/* Reads as zero beyond the end. */
uint32_t blob_word(struct blob blob, size_t offset);
