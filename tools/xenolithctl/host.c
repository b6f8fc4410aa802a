/* The hypervisor's state, from hypfs, and the domains' names, from xenstore. */
#include <err.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <xenhypfs.h>
#include <xenstore.h>

#include "xenolithctl.h"

static xenhypfs_handle *hypfs(void)
{
    static xenhypfs_handle *handle;

    if (!handle)
        handle = xenhypfs_open(NULL, 0);
    if (!handle)
        errx(EXIT_FAILURE, "cannot call the hypervisor: that takes root, and /dev/xen/privcmd");
    return handle;
}

char *host_read(const char *pattern, ...)
{
    char path[PATH_MAX];
    va_list arguments;

    va_start(arguments, pattern);
    vsnprintf(path, sizeof(path), pattern, arguments);
    va_end(arguments);
    return xenhypfs_read(hypfs(), path);
}

bool host_write(const char *value, const char *pattern, ...)
{
    char path[PATH_MAX];
    va_list arguments;

    va_start(arguments, pattern);
    vsnprintf(path, sizeof(path), pattern, arguments);
    va_end(arguments);
    return xenhypfs_write(hypfs(), path, value) == 0;
}

struct names host_list(const char *path)
{
    unsigned int count = 0;
    struct xenhypfs_dirent *entries = xenhypfs_readdir(hypfs(), path, &count);
    struct names names = { resize(NULL, count, sizeof(char *)), count };

    if (!entries)
        err(EXIT_FAILURE, "cannot list %s in hypfs", path);
    for (size_t i = 0; i < count; i++)
        names.names[i] = text_of("%s", entries[i].name);
    free(entries);
    return names;
}

void names_free(struct names names)
{
    for (size_t i = 0; i < names.count; i++)
        free(names.names[i]);
    free(names.names);
}

/* As in `xl list`, a domain that is being built or torn down has no name. */
static void read_name(struct domain *domain)
{
    static struct xs_handle *store;
    char *path = text_of("/local/domain/%u/name", domain->id), *name;

    if (!store)
        store = xs_open(0);
    if (!store)
        err(EXIT_FAILURE, "cannot reach xenstored for the domains' names");
    name = xs_read(store, XBT_NULL, path, NULL);
    snprintf(domain->name, sizeof(domain->name), "%s", name ? make_printable(name) : "(null)");
    free(name);
    free(path);
}

static int compare_ids(const void *left, const void *right)
{
    return (int)((const struct domain *)left)->id - (int)((const struct domain *)right)->id;
}

struct domains host_domains(bool with_names)
{
    struct names ids = host_list("/isolation/domains");
    struct domains domains = { resize(NULL, ids.count, sizeof(struct domain)), 0 };

    for (size_t i = 0; i < ids.count; i++) {
        struct domain domain = { .id = strtoul(ids.names[i], NULL, 10) };
        char *uuid = host_read("/isolation/domains/%u/uuid", domain.id);

        if (uuid && parse_uuid(uuid, domain.uuid)) {
            strcpy(domain.key, domain.id ? domain.uuid : DOM0_KEY);
            if (with_names)
                read_name(&domain);
            domains.list[domains.count++] = domain;
        }
        free(uuid);
    }
    names_free(ids);
    qsort(domains.list, domains.count, sizeof(struct domain), compare_ids);
    return domains;
}
