/* The firmware, dom0's kernel and the installed Xen. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "preflight.h"

#define SECURE_BOOT      "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
#define ATTRIBUTE_BYTES  4 /* before the value of a UEFI variable */
#define OLDEST_XEN_MINOR 17

static void examine_firmware(void)
{
    unsigned char variable[ATTRIBUTE_BYTES + 1] = { 0 };
    FILE *file = fopen(system_path(SECURE_BOOT), "re");

    if (!file)
        return;
    if (fread(variable, sizeof(variable), 1, file) && variable[ATTRIBUTE_BYTES])
        report_finding(FAILS, "Secure Boot", "GRUB refuses to load the hypervisor",
                       "Turn it off in the firmware");
    fclose(file);
}

static void examine_kernels(void)
{
    glob_t configs = { 0 };
    bool found = false;

    glob(system_path("/boot/config-*"), 0, NULL, &configs);
    for (size_t i = 0; i < configs.gl_pathc && !found; i++) {
        char *text = read_text_file(configs.gl_pathv[i]);

        found = text && strstr(text, "CONFIG_XEN_DOM0=y") && strstr(text, "CONFIG_XEN_PV=y");
        free(text);
    }
    globfree(&configs);
    if (!found)
        report_finding(FAILS, "/boot", "no kernel has CONFIG_XEN_DOM0=y and CONFIG_XEN_PV=y",
                       "Install linux-image-amd64");
}

static void examine_version(void)
{
    char *minor = read_text_file(system_path("/sys/hypervisor/version/minor"));

    if (minor && strtol(minor, NULL, 10) < OLDEST_XEN_MINOR)
        report_finding(FAILS, "Xen's tools", "those before 4.17 are not served",
                       "Upgrade to Debian 12 or later first");
    free(minor);
}

void examine_machine(void)
{
    examine_firmware();
    examine_kernels();
    examine_version();
}
