/* Reads `ucode=`. No microcode is loaded, but a module that holds some must not become the initrd.
 */
#include "arch/x86/boot/boot.h"

#include "common/console.h"
#include "lib/options.h"

/* 0 is the kernel's number, and so means none. */
static unsigned long module_number;
static bool counted_from_end;

static bool note_module_number(const char *item, UNUSED void *context)
{
    bool negative = item[0] == '-';

    if (parse_number(item + negative, &module_number))
        counted_from_end = negative;
    return true;
}

static bool parse_ucode(const char *value)
{
    printk("Option \"ucode=%s\" is not honoured: no microcode is loaded", value);
    return parse_list(value, note_module_number, NULL);
}
BOOT_OPTION("ucode", parse_ucode);

bool module_is_microcode(unsigned int index, unsigned int count)
{
    return module_number && module_number == (counted_from_end ? count - index : index);
}
