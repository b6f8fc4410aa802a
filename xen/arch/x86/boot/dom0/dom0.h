/* Building dom0. Whatever makes that impossible is a panic that names the cause. */
#pragma once

#include "common/domain/domain.h"
#include "lib/formats/elf.h"

struct dom0_parts {
    const struct elf_kernel *kernel;

    /* How many frames the caller frees between the two calls. */
    unsigned long kernel_file_frames;

    /* Adjacent frames, which the hypervisor owns and which become dom0's. */
    mfn_t initrd;
    size_t initrd_size;

    const char *command_line;
};

/* Creates the domain and loads the kernel's segments, whose bytes are not needed afterwards. */
void dom0_load_kernel(const struct dom0_parts *parts);

/* Gives the domain the rest of its memory and its start of day. It is left paused. */
struct domain *dom0_complete(const struct dom0_parts *parts);
