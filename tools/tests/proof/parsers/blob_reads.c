/* blob.c, through which the ELF, cpio and microcode parsers read. */
#include "inputs.h"

#include "lib/formats/blob.c"

#define LARGEST 32

static void read_part(struct blob blob, size_t size, void *other)
{
    struct blob part = blob_slice(blob, any, size);

    /*@ assert part.size == 0 || \valid_read(part.bytes + (0 .. part.size - 1)); */
    blob_read(blob, any, other, size);
    blob_is(blob, other, size);
}

static void read_blob(size_t size)
{
    struct blob blob = { size ? any_bytes(size) : NULL, size };
    size_t wanted = any_between(0, size);

    blob_word(blob, any);
    read_part(blob, any_between(size + 1, SIZE_MAX), NULL);
    /*@ split wanted; */
    read_part(blob, wanted, any_bytes(wanted));
}

static void prove(void)
{
    for_sizes(0, LARGEST, read_blob);
}
