/* `check`: whether the host is as the stored file says, for a monitor or a script. */
#include <stdio.h>
#include <stdlib.h>

#include "../xenolithctl.h"

int check_host(void)
{
    struct domains domains = host_domains(true);
    struct settings settings;
    struct names problems;

    settings_load(&settings);
    problems = find_differences(&settings, domains);
    if (options.json) {
        printf("{\"ok\":%s,\"problems\":[", json_boolean(!problems.count));
        for (size_t i = 0; i < problems.count; i++) {
            printf("%s", i ? "," : "");
            print_json_string(problems.names[i]);
        }
        puts("]}");
    } else if (!problems.count) {
        printf("The host is as %s says.\n", settings.path);
    } else {
        for (size_t i = 0; i < problems.count; i++)
            puts(problems.names[i]);
    }
    names_free(problems);
    settings_free(&settings);
    free(domains.list);
    return problems.count ? EXIT_FAILURE : EXIT_SUCCESS;
}
