/* For WP: the one bounds check of blob.c, at any size. */
#include "lib/formats/blob.c"

/*@ requires \valid_read(blob.bytes + (0 .. blob.size - 1));
    assigns \nothing;
    ensures within: \valid_read(\result.bytes + (0 .. \result.size - 1));
    ensures all_or_nothing: \result.size == size || \result.size == 0;
*/
struct blob blob_slice(struct blob blob, size_t offset, size_t size);
