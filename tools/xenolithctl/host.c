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

static struct xs_handle *connect_to_store(void)
{
    struct xs_handle *handle = xs_open(0);

    if (!handle)
        err(EXIT_FAILURE, "cannot reach xenstored for the domains' names");
    return handle;
}

static struct xs_handle *store(void)
{
    static struct xs_handle *handle;

    if (!handle)
        handle = connect_to_store();
    return handle;
}

char *store_read(const char *pattern, ...)
{
    char path[PATH_MAX];
    va_list arguments;

    va_start(arguments, pattern);
    vsnprintf(path, sizeof(path), pattern, arguments);
    va_end(arguments);
    return xs_read(store(), XBT_NULL, path, NULL);
}

struct names store_list(const char *pattern, ...)
{
    char path[PATH_MAX], **nodes;
    struct names names = { 0 };
    unsigned int count = 0;
    va_list arguments;

    va_start(arguments, pattern);
    vsnprintf(path, sizeof(path), pattern, arguments);
    va_end(arguments);
    nodes = xs_directory(store(), XBT_NULL, path, &count);
    if (!nodes && errno != ENOENT)
        err(EXIT_FAILURE, "cannot list %s in xenstore", path);
    for (size_t i = 0; nodes && i < count; i++)
        names_add(&names, text_of("%s", nodes[i]));
    free(nodes);
    return names;
}

/* While xl migrates a guest, its two domains have these after their names. */
static void drop_migration_suffix(char *name)
{
    static const char *const suffixes[] = { "--incoming", "--migratedaway" };

    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
        size_t length = strlen(name), suffix = strlen(suffixes[i]);

        if (length > suffix && !strcmp(name + length - suffix, suffixes[i]))
            name[length - suffix] = '\0';
    }
}

/*
 * As in `xl list`, a domain that is being built or torn down has no name. A guest cannot write
 * these nodes, but they can be left over from an earlier domain with its id and another UUID.
 */
static void read_name(struct domain *domain)
{
    char *name = store_read("/local/domain/%u/name", domain->id);
    char *vm = store_read("/local/domain/%u/vm", domain->id);

    snprintf(domain->name, sizeof(domain->name), "%s", name ? make_printable(name) : "(null)");
    if (domain->id && name && strlen(name) < NAME_SIZE && (!vm || strcasestr(vm, domain->uuid))) {
        strcpy(domain->guest_name, name);
        drop_migration_suffix(domain->guest_name);
    }
    free(name);
    free(vm);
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

struct domains domains_for(const struct settings *settings)
{
    struct domains domains = host_domains(false);

    for (size_t i = 0; i < domains.count && has_name_rules(settings); i++) {
        if (domains.list[i].id)
            read_name(&domains.list[i]);
    }
    return domains;
}

/*
 * libxl writes /vm/UUID/name together with the domain's own name. Unlike /local/domain, guests
 * cannot write there, so they cannot keep this busy. A new watch fires once for its own path.
 *
 * The watch has a connection to itself. The static libxenstore has no thread to sort what arrives,
 * and closes a connection on which an event comes before the reply that it waits for.
 */
bool host_wait_for_name(char uuid[UUID_SIZE])
{
    static struct xs_handle *watching;
    unsigned int count;
    char **event;

    if (!watching) {
        watching = connect_to_store();
        if (!xs_watch(watching, "/vm", "names"))
            err(EXIT_FAILURE, "cannot watch /vm in xenstore");
    }

    while ((event = xs_read_watch(watching, &count))) {
        char text[UUID_SIZE], node[sizeof("names")];
        bool is_news;

        *uuid = '\0';
        is_news = !strcmp(event[XS_WATCH_PATH], "/vm") ||
                  (sscanf(event[XS_WATCH_PATH], "/vm/%36[^/]/%5s", text, node) == 2 &&
                   !strcmp(node, "name") && parse_uuid(text, uuid));
        free(event);
        if (is_news)
            return true;
    }
    return false;
}
