/* Lets an instruction in hw fault, and go on at another address. */
#pragma once

#include "lib/types.h"

/* Each field is a distance from that field. The linker gathers the entries. */
struct recovery {
    int32_t instruction, resume;
};

/* For inline assembly: a fault at the label `instruction` resumes at `resume`. */
#define RECOVERY(instruction, resume)                                                              \
    ".pushsection recoveries, \"a\"\n"                                                             \
    ".balign 4\n"                                                                                  \
    ".long " instruction " - ., " resume " - .\n"                                                  \
    ".popsection\n"

/* Where to resume after a fault at rip, or 0. */
unsigned long hw_find_recovery(unsigned long rip);
