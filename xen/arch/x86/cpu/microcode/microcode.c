/*
 * Loads one microcode update on every CPU as it starts. The update is chosen for the boot CPU, and
 * never replaces a newer one. There is no loading after boot.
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

static bool is_intel(void)
{
    return cpu_features.vendor == VENDOR_INTEL;
}

static uint64_t read_or_zero(uint32_t msr)
{
    uint64_t value;

    return hw_try_read_msr(msr, &value) ? value : 0;
}

static uint32_t read_revision(void)
{
    if (!is_intel())
        return read_or_zero(MSR_MICROCODE_REVISION);

    /* It is CPUID that puts the revision there. */
    hw_try_write_msr(MSR_MICROCODE_REVISION, 0);
    hw_cpuid(1, 0);
    return read_or_zero(MSR_MICROCODE_REVISION) >> 32;
}

static struct blob find_update(struct blob file)
{
    if (is_intel())
        return intel_find_update(file, signature, BIT(read_or_zero(MSR_PLATFORM_ID) >> 50 & 7));
    return cpu_features.vendor == VENDOR_AMD ? amd_find_update(file, signature)
                                             : (struct blob){ 0 };
}

void microcode_load(void)
{
    if (!update.size)
        return;

    uint32_t wanted = blob_word(update, UPDATE_REVISION), present = read_revision();

    if (hw_cpuid(1, 0).a != signature) {
        log_at(LOG_WARNING, "CPU %u differs from the first, and gets no microcode", this_cpu()->id);
        return;
    }

    /* AMD's threads share the revision number, but each needs its own load. */
    if (is_intel() && wanted > present) {
        hw_flush_caches();
        hw_try_write_msr(MSR_INTEL_MICROCODE_LOAD, (uintptr_t)update.bytes + INTEL_HEADER_SIZE);
    } else if (!is_intel() && wanted >= present) {
        hw_try_write_msr(MSR_AMD_MICROCODE_LOAD, (uintptr_t)update.bytes);
    }
    if (read_revision() < wanted)
        log_at(LOG_WARNING, "CPU %u refused microcode revision %#x", this_cpu()->id, wanted);
}

static struct blob scan(const struct blob *modules, unsigned int count)
{
    struct blob found = { 0 };

    for (unsigned int i = 1; i < count && !found.size; i++)
        found = find_update(cpio_find_file(modules[i], is_intel() ? INTEL_PATH : AMD_PATH));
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
    uint8_t *copy = object_alloc(found.size);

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
    uint32_t before = read_revision();
    struct blob found = { 0 };

    module = chosen_module(count);
    signature = hw_cpuid(1, 0).a;
    if (scan_modules)
        found = scan(modules, count);
    else if (module)
        found = find_update(modules[module]);

    if (found.size)
        keep(found);
    microcode_load();

    if (read_revision() != before)
        printk("Microcode: revision %#x, updated from %#x", read_revision(), before);
    else if (found.size)
        printk("Microcode: revision %#x stays; the module has %#x", before,
               blob_word(found, UPDATE_REVISION));
    else if (scan_modules || module)
        printk("Microcode: revision %#x; the modules have no intact update for CPU signature %#x",
               before, signature);
    else
        printk("Microcode: revision %#x; none is loaded without ucode=", before);
}
