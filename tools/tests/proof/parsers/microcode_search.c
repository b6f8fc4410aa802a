/* Any cpio archive, and any file of microcode. */
#include "any_blob.h"

#include "arch/x86/cpu/microcode/microcode_files.c"
#include "lib/formats/cpio.c"

static void prove(void)
{
    struct blob file = { OUT_OF_REACH, any };

    cpio_find_file(file, "kernel/x86/microcode/GenuineIntel.bin");
    intel_find_update(file, any, any);
    amd_find_update(file, any);
}
