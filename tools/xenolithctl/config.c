/* A guest's name and UUID, read from its configuration file by xl's own parser. */
#include <err.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <libxlutil.h>

#include "xenolithctl.h"

/* Gives NULL, or why the file is of no use. The parser's own complaints go to `report`. */
static const char *parse(const char *path, FILE *report, struct guest_config *config)
{
    const char *name = "", *uuid = NULL, *problem = NULL;
    char *text = read_text_file(path);
    XLU_Config *parsed;

    *config = (struct guest_config){ 0 };
    if (!text)
        return describe_read_error();
    parsed = xlu_cfg_init(report, path);
    if (!parsed)
        errx(EXIT_FAILURE, "out of memory");
    if (xlu_cfg_readdata(parsed, text, (int)strlen(text))) {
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
    free(text);
    return problem;
}

void config_read(const char *path, struct guest_config *config)
{
    const char *problem = parse(path, stderr, config);

    if (problem)
        errx(EXIT_FAILURE, "%s: %s", path, problem);
}

struct names config_paths(void)
{
    char *pattern = text_of("%s/xen/{auto/*,*.cfg}", options.etc);
    struct names paths = { 0 };
    glob_t files = { 0 };

    glob(pattern, GLOB_BRACE, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++)
        names_add(&paths, text_of("%s", files.gl_pathv[i]));
    globfree(&files);
    free(pattern);
    return paths;
}

struct guest_configs config_read_all(void)
{
    struct names paths = config_paths();
    struct guest_configs configs = { resize(NULL, paths.count, sizeof(struct guest_config)), 0 };
    FILE *quiet = fopen("/dev/null", "we");

    if (!quiet)
        err(EXIT_FAILURE, "/dev/null");
    for (size_t i = 0; i < paths.count; i++)
        configs.count += !parse(paths.names[i], quiet, &configs.list[configs.count]);
    fclose(quiet);
    names_free(paths);
    return configs;
}
