/*
 * Changes a running domain's isolation many times, going round the four choices in both directions,
 * and reads each change back. Usage: switch DOMAIN COUNT
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <xenhypfs.h>

#define MICROSECONDS_IN_EACH_MODE 100000

static void toggle(xenhypfs_handle *hypfs, const char *domain, const char *leaf)
{
    char path[64], *before, *after;

    snprintf(path, sizeof(path), "/isolation/domains/%s/%s", domain, leaf);
    before = xenhypfs_read(hypfs, path);
    if (!before || xenhypfs_write(hypfs, path, strcmp(before, "on") != 0 ? "on" : "off"))
        err(EXIT_FAILURE, "%s", path);
    after = xenhypfs_read(hypfs, path);
    if (!after || !strcmp(before, after))
        errx(EXIT_FAILURE, "%s did not change", path);
    free(before);
    free(after);
}

int main(int argc, char **argv)
{
    xenhypfs_handle *hypfs = xenhypfs_open(NULL, 0);
    long done = 0;

    if (!hypfs || argc != 3)
        errx(EXIT_FAILURE, "usage, in dom0: switch DOMAIN COUNT");
    for (; done < strtol(argv[2], NULL, 10); done++) {
        toggle(hypfs, argv[1], (done + done / 4) % 2 ? "xpti" : "pcid");
        usleep(MICROSECONDS_IN_EACH_MODE);
    }
    printf("%ld switches\n", done);
    return EXIT_SUCCESS;
}
