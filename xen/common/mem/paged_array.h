/*
 * Arrays that may be longer than a page. On a host that has been in use for long, no two free
 * frames may be adjacent, so such an array is cut into *parts* of at most a page each.
 *
 * The list of parts lies in the structure that has the array. A look-up therefore takes as many
 * loads as one through a plain pointer. A part holds a power of two of elements, so it takes no
 * division either.
 */
#pragma once

#include "lib/types.h"

#define PART_LENGTH(element_size) (PAGE_SIZE >> (64 - __builtin_clzl((element_size) - 1)))

/* The type of an array that has room for up to `most` elements. All zero, it has none. */
#define PAGED_ARRAY(type, most)                                                                    \
    struct {                                                                                       \
        typeof(type) *parts[DIV_ROUND_UP(most, PART_LENGTH(sizeof(type)))];                        \
    }

#define paged_element_size(array) sizeof(**(array).parts)
#define paged_part_length(array)  PART_LENGTH(paged_element_size(array))

/* The element itself, as array[index] would give it. */
#define paged_at(array, index)                                                                     \
    ((array).parts[(index) / paged_part_length(array)][(index) % paged_part_length(array)])

#define paged_exists(array) ((array).parts[0] != NULL)

struct paged_shape {
    void **parts;
    size_t most_parts, element_size;
};

#define paged_shape(array)                                                                         \
    ((struct paged_shape){ (void **)(array).parts, ARRAY_SIZE((array).parts),                      \
                           paged_element_size(array) })

/* Gives an empty array `count` zeroed elements, or leaves it empty and returns false. */
#define paged_alloc(array, count) parts_alloc(paged_shape(array), count)
MUST_CHECK bool parts_alloc(struct paged_shape shape, size_t count);

/* Leaves the array empty, which it may be already. */
#define paged_free(array) parts_free(paged_shape(array))
void parts_free(struct paged_shape shape);

/* As copy_from_guest() and copy_to_guest(), for the first `count` elements. */
#define paged_from_guest(array, from, count) parts_from_guest(paged_shape(array), from, count)
#define paged_to_guest(to, array, count)     parts_to_guest(to, paged_shape(array), count)
MUST_CHECK int parts_from_guest(struct paged_shape shape, gva_t from, size_t count);
MUST_CHECK int parts_to_guest(gva_t to, struct paged_shape shape, size_t count);
