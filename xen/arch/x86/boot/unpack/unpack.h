/* Turning the first boot module into a checked PV kernel. */
#pragma once

#include "lib/formats/elf.h"

struct unpacked_kernel {
    struct elf_kernel elf; /* points into the module, or into the frames below */
    mfn_t first_frame;
    unsigned long frames;
};

/*
 * Takes an ELF file or a bzImage, packed or not, and panics with the cause if it is unusable.
 * Needs the heap and a 16-byte-aligned stack, and clobbers the SSE registers: no guest has run.
 */
void unpack_kernel(const void *module, size_t size, struct unpacked_kernel *kernel);

/* Frees the unpacked copy, once the segments are loaded. */
void unpack_release(struct unpacked_kernel *kernel);
