/* Makes, frees and copies the arrays that paged_array.h describes. */
#include "common/mem/paged_array.h"

#include "common/mem/heap.h"
#include "common/port/guest_copy.h"
#include "lib/assert.h"

/* The bytes of an array that the parts before this one hold. */
static size_t part_offset(struct paged_shape shape, size_t part)
{
    return part * PART_LENGTH(shape.element_size) * shape.element_size;
}

/* The last part holds what is left, so a short array costs no more than a plain one. Then 0. */
static size_t part_size(struct paged_shape shape, size_t part, size_t count)
{
    size_t size = count * shape.element_size;

    return MIN(size, part_offset(shape, part + 1)) - MIN(size, part_offset(shape, part));
}

bool parts_alloc(struct paged_shape shape, size_t count)
{
    ASSERT(!shape.parts[0] && !part_size(shape, shape.most_parts, count));
    for (size_t part = 0; part_size(shape, part, count); part++) {
        shape.parts[part] = object_alloc(part_size(shape, part, count));
        if (!shape.parts[part]) {
            parts_free(shape);
            return false;
        }
    }
    return true;
}

void parts_free(struct paged_shape shape)
{
    for (size_t part = 0; part < shape.most_parts; part++) {
        object_free(shape.parts[part]);
        shape.parts[part] = NULL;
    }
}

int parts_from_guest(struct paged_shape shape, gva_t from, size_t count)
{
    int error = 0;

    for (size_t part = 0; !error && part_size(shape, part, count); part++)
        error = copy_from_guest(shape.parts[part], gva_add(from, part_offset(shape, part)),
                                part_size(shape, part, count));
    return error;
}

int parts_to_guest(gva_t to, struct paged_shape shape, size_t count)
{
    int error = 0;

    for (size_t part = 0; !error && part_size(shape, part, count); part++)
        error = copy_to_guest(gva_add(to, part_offset(shape, part)), shape.parts[part],
                              part_size(shape, part, count));
    return error;
}
