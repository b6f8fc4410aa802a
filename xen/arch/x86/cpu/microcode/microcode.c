/*
 * Loads one microcode update on every CPU as it starts. The update is chosen for the boot CPU, and
 * never replaces a newer one. platform/microcode loads later ones.
 */
#include "arch/x86/cpu/microcode/microcode.h"

#include "arch/x86/cpu/features.h"
#include "arch/x86/hw/hw.h"
#include "common/console/console.h"
#include "common/cpu.h"
#include "common/mem/heap.h"
#include "lib/formats/cpio.h"
#include "lib/options.h"
#include "lib/string.h"

#define INTEL_PATH "kernel/x86/microcode/GenuineIntel.bin"
#define AMD_PATH   "kernel/x86/microcode/AuthenticAMD.bin"

#define MAX_MODULE_NUMBER 1000

/* What `ucode=` asks for. A negative number counts from the last module, and 0 means none. */
static bool scan_modules;
static int module_number;

/* What that number names. Module 0 is the kernel, so again 0 means none. */
static unsigned int module;

/* A copy on the heap, which aligns it as the CPU needs. */
static struct blob update;
static uint32_t signature;

static bool parse_ucode_item(const char *item, void *context UNUSED)
{
    bool from_end = item[0] == '-';
    unsigned long number;

    if (parse_named_boolean(item, "scan", &scan_modules)) {
        module_number = scan_modules ? 0 : module_number;
        return true;
    }
    if (!parse_number(item + from_end, &number) || number > MAX_MODULE_NUMBER)
        return false;
    module_number = from_end ? -(int)number : (int)number;
    scan_modules = false;
    return true;
}

static bool parse_ucode(const char *value)
{
    return parse_list(value, parse_ucode_item, NULL);
}
BOOT_OPTION("ucode", parse_ucode);

void microcode_load(void)
{
    if (!update.size)
        return;

    if (hw_cpuid(1, 0).a != signature) {
        log_at(LOG_WARNING, "CPU %u differs from the first, and gets no microcode", this_cpu()->id);
        return;
    }
    if (!microcode_apply(update, false))
        log_at(LOG_WARNING, "CPU %u refused microcode revision %#x", this_cpu()->id,
               blob_word(update, UPDATE_REVISION));
}

static struct blob scan(const struct blob *modules, unsigned int count)
{
    const char *path = cpu_features.vendor == VENDOR_INTEL ? INTEL_PATH : AMD_PATH;
    struct blob found = { 0 };

    for (unsigned int i = 1; i < count && !found.size; i++)
        found = microcode_find_update(cpio_find_file(modules[i], path));
    return found;
}

static unsigned int chosen_module(unsigned int count)
{
    int index = module_number < 0 ? (int)count + module_number : module_number;

    if (index > 0 && index < (int)count)
        return index;
    if (module_number)
        log_at(LOG_WARNING, "ucode=%d names no module after dom0's kernel, which is number 0",
               module_number);
    return 0;
}

static void keep(struct blob found)
{
    uint8_t *copy = object_alloc_contiguous(found.size);

    if (copy)
        update = (struct blob){ memcpy(copy, found.bytes, found.size), found.size };
    else
        log_at(LOG_WARNING, "There is no memory for %zu bytes of microcode", found.size);
}

bool microcode_is_module(unsigned int index)
{
    return module && index == module;
}

void microcode_init(const struct blob *modules, unsigned int count)
{
    uint32_t before = microcode_revision();
    struct blob found = { 0 };

    module = chosen_module(count);
    signature = hw_cpuid(1, 0).a;
    if (scan_modules)
        found = scan(modules, count);
    else if (module)
        found = microcode_find_update(modules[module]);

    const char *hazard = found.size ? microcode_hazard(found) : NULL;

    if (hazard)
        log_at(LOG_WARNING, "Microcode: revision %#x is not loaded: %s",
               blob_word(found, UPDATE_REVISION), hazard);
    else if (found.size)
        keep(found);
    microcode_load();

    if (microcode_revision() != before)
        printk("Microcode: revision %#x, updated from %#x", microcode_revision(), before);
    else if (found.size)
        printk("Microcode: revision %#x stays; the module has %#x", before,
               blob_word(found, UPDATE_REVISION));
    else if (scan_modules || module)
        printk("Microcode: revision %#x; the modules have no intact update for CPU signature %#x",
               before, signature);
    else
        printk("Microcode: revision %#x; none is loaded without ucode=", before);
}
