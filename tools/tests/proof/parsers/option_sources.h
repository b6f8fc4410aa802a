/* What the two proofs about the command line share. */
#pragma once

#include "any_string.h"

#include "common/control/command_line.h"
#include "lib/options.h"

/* Smaller than in the build, so that a word and a line that are too long are among the inputs. */
#undef OPTION_SIZE
#undef COMMAND_LINE_SIZE
#define OPTION_SIZE       10
#define COMMAND_LINE_SIZE 10

/* The linker marks the end of the table of options. Here a pointer does. */
#define __stop_boot_options (*end_of_options)

#include "common/control/command_line.c"
#include "lib/options.c"

/* Each option's own parser must be given a string. */
static bool parse_anything(const char *value)
{
    strlen(value);
    return any;
}

const struct boot_option __start_boot_options[] = { { "a_b", parse_anything } };
const struct boot_option (*end_of_options)[] = (void *)(__start_boot_options + 1);

const char *xen_option_substitute(const char *name)
{
    return parse_anything(name) ? "a reason" : NULL;
}
