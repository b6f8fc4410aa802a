/* Xen's `iommu=` and `dom0-iommu=`. A protection that was asked for never goes missing in silence.
 */
#include "common/console/console.h"
#include "drivers/iommu/iommu_driver.h"
#include "lib/options.h"
#include "lib/string.h"

static bool enabled = true, remaps = true, uses_queues = true, is_required, confines_dom0;

/* These tune DMA translation, passthrough or the log, and so have nothing to act on. */
static const char *const idle_words[] = {
    "verbose",
    "debug",
    "quarantine",
    "sharept",
    "superpages",
    "intpost",
    "snoop",
    "igfx",
    "dom0-passthrough",
    "crash-disable",
    "amd-iommu-perdev-intremap",
};
static const char *const idle_dom0_words[] = { "passthrough", "map-inclusive", "map-reserved" };

static bool is_idle_word(const char *item, const char *const *words, size_t count)
{
    bool unused;

    for (size_t i = 0; i < count; i++) {
        if (parse_named_boolean(item, words[i], &unused)) {
            printk("IOMMU option \"%s\" has no effect: only interrupts are remapped", item);
            return true;
        }
    }
    return false;
}

static bool parse_iommu_word(const char *item, void *context UNUSED)
{
    if (!strcmp(item, "quarantine=scratch-page"))
        item = "quarantine";
    return parse_boolean(item, &enabled) || parse_named_boolean(item, "force", &is_required) ||
           parse_named_boolean(item, "required", &is_required) ||
           parse_named_boolean(item, "intremap", &remaps) ||
           parse_named_boolean(item, "qinval", &uses_queues) ||
           parse_named_boolean(item, "dom0-strict", &confines_dom0) ||
           is_idle_word(item, idle_words, ARRAY_SIZE(idle_words));
}

static bool parse_iommu(const char *value)
{
    return parse_list(value, parse_iommu_word, NULL);
}
BOOT_OPTION("iommu", parse_iommu);

static bool parse_dom0_iommu_word(const char *item, void *context UNUSED)
{
    return parse_named_boolean(item, "strict", &confines_dom0) ||
           parse_named_boolean(item, "none", &confines_dom0) ||
           is_idle_word(item, idle_dom0_words, ARRAY_SIZE(idle_dom0_words));
}

static bool parse_dom0_iommu(const char *value)
{
    return parse_list(value, parse_dom0_iommu_word, NULL);
}
BOOT_OPTION("dom0-iommu", parse_dom0_iommu);

const char *iommu_options_obstacle(void)
{
    if (!enabled)
        return "iommu=off is set";
    if (!remaps)
        return "iommu=no-intremap is set";
    return uses_queues ? NULL : "iommu=no-qinval is set";
}

void iommu_options_enforce(const char *obstacle)
{
    if (is_required && obstacle)
        panic("iommu=force is set, but interrupts are not remapped: %s", obstacle);
    if (is_required && confines_dom0)
        panic("iommu=force is set, but dom0's devices cannot be confined: DMA is not translated");
    if (is_required || confines_dom0)
        printk("DMA is not translated, whatever the options ask: devices can reach all memory");
}
