/* Bounded reads of untrusted bytes. */
#include "lib/formats/blob.h"

#include "lib/string.h"

struct blob blob_slice(struct blob blob, size_t offset, size_t size)
{
    if (!size || offset > blob.size || size > blob.size - offset)
        return EMPTY_BLOB;
    return (struct blob){ blob.bytes + offset, size };
}

uint32_t blob_word(struct blob blob, size_t offset)
{
    uint32_t word = 0;

    if (blob_slice(blob, offset, sizeof(word)).size)
        memcpy(&word, blob.bytes + offset, sizeof(word));
    return word;
}
