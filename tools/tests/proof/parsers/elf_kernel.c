/* Any ELF file. */
#include "any_blob.h"
#include "any_string.h"

#include "lib/formats/elf.c"

size_t vformat(char *buffer, size_t size, const char *pattern, va_list arguments)
{
    Frama_C_make_unknown(buffer, size);
    return any;
}

static void prove(void)
{
    struct elf_kernel kernel;
    char why[128];

    /*@ widen_hints global:"all", ELF_MAX_SEGMENTS; */
    elf_read_kernel(OUT_OF_REACH, any, &kernel, why, sizeof(why));
}
