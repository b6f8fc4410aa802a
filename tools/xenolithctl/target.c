/* Which guest a word on the command line means. Whatever could mean two guests is refused. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "xenolithctl.h"

static const struct domain *domain_with_key(struct domains domains, const char *key)
{
    for (size_t i = domains.count; i-- > 0;) {
        if (key_covers(key, &domains.list[i]))
            return &domains.list[i];
    }
    return NULL;
}

static const struct domain *domain_with_name(struct domains domains, const char *name)
{
    for (size_t i = 0; i < domains.count; i++) {
        if (!strcmp(domains.list[i].name, name))
            return &domains.list[i];
    }
    return NULL;
}

/* By its id, or by its name in another letter case. */
static const struct domain *domain_known_as(struct domains domains, const char *word)
{
    const struct domain *found = NULL;

    for (const struct domain *domain = domains.list; domain < domains.list + domains.count;
         domain++) {
        char id[16];

        snprintf(id, sizeof(id), "%u", domain->id);
        if (strcmp(word, id) != 0 && strcasecmp(word, domain->name) != 0 &&
            strcasecmp(word, domain->key) != 0)
            continue;
        if (found)
            errx(EXIT_FAILURE, "\"%s\" could be %s or %s", word, found->name, domain->name);
        found = domain;
    }
    return found;
}

static bool is_file(const char *path)
{
    struct stat status;

    return strchr(path, '/') || (!stat(path, &status) && S_ISREG(status.st_mode));
}

static void take_key_from_config(struct domains domains, struct target *target)
{
    const struct guest_config *config = &target->config;
    const struct domain *namesake = domain_with_name(domains, config->name);

    if (!*config->uuid && !namesake)
        errx(EXIT_FAILURE,
             "%s has no uuid=, so xl makes up a new UUID at each start. Add a line "
             "uuid = \"...\", with one from /proc/sys/kernel/random/uuid, or set name:%s. "
             "Nothing was changed.",
             config->path, config->name);
    strcpy(target->key, *config->uuid ? config->uuid : namesake->key);
    target->running = domain_with_key(domains, target->key);
    target->has_config = true;
    if (namesake && !target->running)
        warnx("warning: %s runs with another UUID than %s has, and stays as it is", namesake->name,
              config->path);
}

/* The first with the name, or else with the name in another letter case. */
static const struct guest_config *config_named(struct guest_configs configs, const char *name)
{
    const struct guest_config *found = NULL;

    for (size_t i = 0; i < configs.count; i++) {
        if (!strcmp(configs.list[i].name, name))
            return &configs.list[i];
        if (!found && !strcasecmp(configs.list[i].name, name))
            found = &configs.list[i];
    }
    return found;
}

/* Another file that answers to the name as well. Links and exact copies mean the same guest. */
static const struct guest_config *rival_of(struct guest_configs configs,
                                           const struct guest_config *config, const char *name)
{
    bool is_exact = !strcmp(config->name, name);

    for (const struct guest_config *other = configs.list; other < configs.list + configs.count;
         other++) {
        bool has_same_name = !strcmp(other->name, config->name);

        if (has_same_name ? strcmp(other->uuid, config->uuid) != 0
                          : !is_exact && !strcasecmp(other->name, name))
            return other;
    }
    return NULL;
}

/* An exact name wins, so that no guest is taken for another that differs only in letter case. */
static void find_by_name(struct domains domains, struct guest_configs configs, const char *word,
                         struct target *target)
{
    const struct guest_config *config = config_named(configs, word), *rival;

    if (!config || strcmp(config->name, word) != 0)
        target->running = domain_known_as(domains, word);
    if (target->running)
        return;
    if (!config)
        errx(EXIT_FAILURE,
             "no domain, and no configuration in %s/xen, has the name \"%s\". For a pattern, or a "
             "guest that is kept elsewhere, set 'name:%s'",
             options.etc, word, word);
    rival = rival_of(configs, config, word);
    if (rival)
        errx(EXIT_FAILURE, "\"%s\" could be %s or %s. Give the file. Nothing was changed.", word,
             config->path, rival->path);
    target->config = *config;
    take_key_from_config(domains, target);
}

static void take_key_from_domain(struct guest_configs configs, struct target *target)
{
    const char *name = target->running->name;
    const struct guest_config *config = config_named(configs, name), *rival;

    strcpy(target->key, target->running->key);
    if (!config || strcmp(config->name, name) != 0)
        return;
    target->has_config = true;
    target->config = *config;
    rival = rival_of(configs, config, name);
    if (rival)
        warnx("warning: %s and %s both have the name %s. The setting is for the running guest's "
              "UUID.",
              config->path, rival->path, name);
}

static void refuse_shared_uuid(const char *one, const char *other, const char *uuid)
{
    errx(EXIT_FAILURE,
         "%s and %s have the same UUID, so a choice for one would change both. Give each its own "
         "uuid=, or set name:NAME for one, or set %s for both. Nothing was changed.",
         one, other, uuid);
}

static void require_own_uuid(struct domains domains, struct guest_configs configs,
                             const struct target *target)
{
    const struct guest_config *config = &target->config;
    const char *name = target->has_config ? config->name : target->running->guest_name;
    const char *source = target->has_config ? config->path : target->running->name;

    for (const struct domain *other = domains.list; other < domains.list + domains.count; other++) {
        if (!strcmp(other->key, target->key) && *other->guest_name && *name &&
            strcmp(other->guest_name, name) != 0 && strcmp(other->name, name) != 0)
            refuse_shared_uuid(source, other->name, target->key);
    }

    /* A guest with no file under its name may have been renamed, and then the file is its own. */
    for (size_t i = 0; i < configs.count && target->has_config && *name; i++) {
        if (!strcmp(configs.list[i].uuid, target->key) && strcmp(configs.list[i].name, name) != 0)
            refuse_shared_uuid(source, configs.list[i].path, target->key);
    }
}

static void take_key_from_rule(struct domains domains, const char *word, struct target *target)
{
    const char *mistake = parse_name_rule(&word, target->key);

    if (mistake || *word)
        errx(EXIT_USAGE, "%s", mistake ? mistake : "write ? in place of a space in a name");
    target->running = domain_with_key(domains, target->key);
}

void find_target(struct domains domains, const char *word, struct target *target)
{
    struct guest_configs configs;
    bool is_uuid = false;

    *target = (struct target){ 0 };
    if (is_name_rule(word)) {
        take_key_from_rule(domains, word, target);
        return;
    }
    configs = config_read_all();
    target->running = domain_with_name(domains, word);
    if (!target->running && parse_uuid(word, target->key)) {
        is_uuid = true;
        target->running = domain_with_key(domains, target->key);
    } else if (!target->running && is_file(word)) {
        config_read(word, &target->config);
        take_key_from_config(domains, target);
    } else if (!target->running) {
        find_by_name(domains, configs, word, target);
    }
    if (target->running && !target->has_config)
        take_key_from_domain(configs, target);
    if (!is_uuid && (target->running || target->has_config))
        require_own_uuid(domains, configs, target);
    free(configs.list);
}
