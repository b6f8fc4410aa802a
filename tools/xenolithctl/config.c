/* A guest's name and UUID, read from its configuration file by xl's own parser. */
#include <err.h>
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <libxlutil.h>

#include "xenolithctl.h"

#define MAX_CONFIG_BYTES (1 << 20)

/* Gives the length without carriage returns, or -1. */
static int read_text(const char *path, char *text)
{
    FILE *file = fopen(path, "re");
    int length = 0, letter, error;

    if (!file)
        return -1;
    while (length < MAX_CONFIG_BYTES && (letter = getc(file)) != EOF) {
        if (letter != '\r')
            text[length++] = letter;
    }
    error = length == MAX_CONFIG_BYTES ? EFBIG : ferror(file) ? errno : 0;
    fclose(file);
    errno = error;
    return error ? -1 : length;
}

/* Gives NULL, or why the file is of no use. The parser's own complaints go to `report`. */
static const char *parse(const char *path, FILE *report, struct guest_config *config)
{
    static char text[MAX_CONFIG_BYTES];
    const char *name = "", *uuid = NULL, *problem = NULL;
    int length = read_text(path, text);
    XLU_Config *parsed = length < 0 ? NULL : xlu_cfg_init(report, path);

    *config = (struct guest_config){ 0 };
    if (!parsed)
        return strerror(errno);
    if (xlu_cfg_readdata(parsed, text, length)) {
        problem = "not a configuration file of xl";
    } else {
        xlu_cfg_get_string(parsed, "name", &name, false);
        xlu_cfg_get_string(parsed, "uuid", &uuid, false);
        if (uuid && !parse_uuid(uuid, config->uuid))
            problem = "its uuid= is not a UUID";
    }
    snprintf(config->path, sizeof(config->path), "%s", path);
    snprintf(config->name, sizeof(config->name), "%s", name);
    make_printable(config->name);
    xlu_cfg_destroy(parsed);
    return problem;
}

void config_read(const char *path, struct guest_config *config)
{
    const char *problem = parse(path, stderr, config);

    if (problem)
        errx(EXIT_FAILURE, "%s: %s", path, problem);
}

static bool find_among(const glob_t *files, const char *name,
                       int (*compare)(const char *, const char *), struct guest_config *config)
{
    FILE *quiet = fopen("/dev/null", "we");
    bool found = false;

    if (!quiet)
        err(EXIT_FAILURE, "/dev/null");
    for (size_t i = 0; i < files->gl_pathc && !found; i++)
        found = !parse(files->gl_pathv[i], quiet, config) && !compare(config->name, name);
    fclose(quiet);
    return found;
}

bool config_find(const char *name, struct guest_config *config)
{
    char *pattern = text_of("%s/xen/{auto/*,*.cfg}", options.etc);
    glob_t files = { 0 };
    bool found;

    glob(pattern, GLOB_BRACE, NULL, &files);
    found =
        find_among(&files, name, strcmp, config) || find_among(&files, name, strcasecmp, config);
    globfree(&files);
    free(pattern);
    return found;
}
