/* The guests that Xenolith would refuse: in xl's files, in libvirt's, and running. */
#include <elf.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <libxlutil.h>

#include "preflight.h"

#define MAX_VCPUS 128

/* In the header of Linux's bzImage. The flags came with version 2.12 of its boot protocol. */
#define BZIMAGE_MAGIC      0x202
#define BZIMAGE_VERSION    0x206
#define BZIMAGE_LOAD_FLAGS 0x236
#define BZIMAGE_HAS_FLAGS  0x20c
#define BZIMAGE_IS_64_BIT  1

enum obstacle {
    NOT_PV,
    KERNEL_OF_32_BITS,
    OWN_DEVICE,
    TOO_MANY_VCPUS,
    UNREADABLE
};

static const struct {
    const char *problem, *cure;
} obstacles[] = {
    [NOT_PV] = { "HVM and PVH guests do not start",
                 "Make it a PV guest, or move it to a Xen host" },
    [KERNEL_OF_32_BITS] = { "32-bit kernels do not start",
                            "Give it a 64-bit kernel, which also runs its 32-bit programs" },
    [OWN_DEVICE] = { "only dom0 drives devices",
                     "Take away its pci, ioports, iomem and irqs, or move it to a Xen host" },
    [TOO_MANY_VCPUS] = { "a guest has at most 128 vCPUs", "Lower vcpus= and maxvcpus=" },
    [UNREADABLE] = { "it cannot be read as a guest's configuration, so it was not examined",
                     "Correct it or remove it" },
};

static void report_if(bool applies, const char *guest, enum obstacle obstacle)
{
    if (applies)
        report_finding(obstacle == UNREADABLE ? DIFFERS : FAILS, guest, obstacles[obstacle].problem,
                       obstacles[obstacle].cure);
}

static bool is_32_bit_kernel(const char *path)
{
    unsigned char head[BZIMAGE_LOAD_FLAGS + 1] = { 0 };
    FILE *file = fopen(path, "re");
    size_t length;

    if (!file)
        return false;
    length = fread(head, 1, sizeof(head), file);
    fclose(file);
    if (!memcmp(head, ELFMAG, SELFMAG))
        return head[EI_CLASS] == ELFCLASS32;
    return length == sizeof(head) && !memcmp(head + BZIMAGE_MAGIC, "HdrS", strlen("HdrS")) &&
           (head[BZIMAGE_VERSION] | head[BZIMAGE_VERSION + 1] << 8) >= BZIMAGE_HAS_FLAGS &&
           !(head[BZIMAGE_LOAD_FLAGS] & BZIMAGE_IS_64_BIT);
}

static const char *text_setting(const XLU_Config *config, const char *name, const char *by_default)
{
    xlu_cfg_get_string(config, name, &by_default, true);
    return by_default;
}

static bool has_items(const XLU_Config *config, const char *name)
{
    int count = 0;

    xlu_cfg_get_list(config, name, NULL, &count, true);
    return count > 0;
}

static bool exceeds(const XLU_Config *config, const char *name, long limit)
{
    long value = 0;

    xlu_cfg_get_long(config, name, &value, true);
    return value > limit;
}

/* xl takes any start of a word for the word, and tries "pv" before "pvh". */
static bool is_pv(const XLU_Config *config)
{
    const char *type = text_setting(config, "type", "pv");

    return (!strcmp(type, "pv") || !strcmp(type, "p")) &&
           *text_setting(config, "builder", "generic") == 'g';
}

static void examine_settings(const XLU_Config *config, const char *path)
{
    report_if(!is_pv(config), path, NOT_PV);
    report_if(is_pv(config) && is_32_bit_kernel(text_setting(config, "kernel", "")), path,
              KERNEL_OF_32_BITS);
    report_if(has_items(config, "pci") || has_items(config, "ioports") ||
                  has_items(config, "iomem") || has_items(config, "irqs"),
              path, OWN_DEVICE);
    report_if(exceeds(config, "vcpus", MAX_VCPUS) || exceeds(config, "maxvcpus", MAX_VCPUS), path,
              TOO_MANY_VCPUS);
}

static void examine_xl_file(const char *path)
{
    char *text = read_text_file(path);
    XLU_Config *config = text ? xlu_cfg_init(stderr, path) : NULL;
    bool is_readable = config && !xlu_cfg_readdata(config, text, (int)strlen(text));

    report_if(!is_readable, path, UNREADABLE);
    if (is_readable)
        examine_settings(config, path);
    xlu_cfg_destroy(config);
    free(text);
}

/* libvirt writes these files itself, always in one spelling. */
static void examine_libvirt_file(const char *path)
{
    char *text = read_text_file(path);

    report_if(!text, path, UNREADABLE);
    if (!text)
        return;
    report_if(strstr(text, ">hvm</type>") || strstr(text, ">xenpvh</type>"), path, NOT_PV);
    report_if(strstr(text, "<type arch='i686' machine='xenpv'"), path, KERNEL_OF_32_BITS);
    report_if(strstr(text, "<hostdev mode='subsystem' type='pci'") ||
                  strstr(text, "<interface type='hostdev'"),
              path, OWN_DEVICE);
    free(text);
}

void examine_stored_guests(void)
{
    char *pattern = text_of("%s/libvirt/libxl/*.xml", options.etc);
    struct names paths = config_paths(), seen = { 0 };
    glob_t libvirt_files = { 0 };

    /* The files in xen/auto are mostly links to the others. */
    for (size_t i = 0; i < paths.count; i++) {
        char *real = realpath(paths.names[i], NULL);

        if (!real || !names_have(seen, real))
            examine_xl_file(paths.names[i]);
        if (real)
            names_add(&seen, real);
    }
    glob(pattern, 0, NULL, &libvirt_files);
    for (size_t i = 0; i < libvirt_files.gl_pathc; i++)
        examine_libvirt_file(libvirt_files.gl_pathv[i]);
    globfree(&libvirt_files);
    names_free(seen);
    names_free(paths);
    free(pattern);
}

/* Frees the value, which may be missing. */
static bool is_other_than(char *value, const char *expected)
{
    bool differs = value && strcmp(value, expected) != 0;

    free(value);
    return differs;
}

static size_t count_nodes(const char *id, const char *folder)
{
    struct names nodes = store_list("/local/domain/%s/%s", id, folder);

    names_free(nodes);
    return nodes.count;
}

static bool has_32_bit_disk(const char *id)
{
    struct names disks = store_list("/local/domain/%s/device/vbd", id);
    bool found = false;

    for (size_t i = 0; i < disks.count; i++)
        found |=
            is_other_than(store_read("/local/domain/%s/device/vbd/%s/protocol", id, disks.names[i]),
                          "x86_64-abi");
    names_free(disks);
    return found;
}

static void examine_domain(const char *id)
{
    char *name = store_read("/local/domain/%s/name", id);
    char *guest = text_of("%s (domain %s)", name ? name : "(null)", id);
    bool is_other_type = is_other_than(store_read("/libxl/%s/type", id), "pv");

    report_if(is_other_type, guest, NOT_PV);
    report_if(!is_other_type && has_32_bit_disk(id), guest, KERNEL_OF_32_BITS);
    report_if(count_nodes(id, "device/pci"), guest, OWN_DEVICE);
    report_if(count_nodes(id, "cpu") > MAX_VCPUS, guest, TOO_MANY_VCPUS);
    free(guest);
    free(name);
}

void examine_running_guests(void)
{
    struct names ids;

    if (access(system_path("/sys/hypervisor/type"), F_OK))
        return;
    ids = store_list("/local/domain");
    for (size_t i = 0; i < ids.count; i++) {
        if (strcmp(ids.names[i], "0") != 0)
            examine_domain(ids.names[i]);
    }
    names_free(ids);
}
