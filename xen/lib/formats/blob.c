/* Bounded reads of untrusted bytes. */
#include "lib/formats/blob.h"

#include "lib/string.h"

struct blob blob_slice(struct blob blob, size_t offset, size_t size)
{
    if (!size || offset > blob.size || size > blob.size - offset)
        return EMPTY_BLOB;
    return (struct blob){ blob.bytes + offset, size };
}

void blob_read(struct blob blob, size_t offset, void *to, size_t size)
{
    struct blob part = blob_slice(blob, offset, size);

    if (part.size)
        memcpy(to, part.bytes, size);
}

bool blob_is(struct blob blob, const void *bytes, size_t size)
{
    return blob.size == size && (!size || !memcmp(blob.bytes, bytes, size));
}

uint32_t blob_word(struct blob blob, size_t offset)
{
    uint32_t word = 0;

    blob_read(blob, offset, &word, sizeof(word));
    return word;
}
