/*
 * `set` and `apply`. A choice lives in three places: the stored file, the hypervisor's table for
 * domains that are yet to be created, and the running domain. One that is refused reaches none.
 */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "xenolithctl.h"

struct target {
    char key[KEY_SIZE];
    const struct domain *running; /* or NULL */
    bool has_config;
    struct guest_config config;
};

static const char *refusal(void)
{
    if (errno == EOPNOTSUPP)
        return "this CPU has no PCID";
    return errno == ENOSPC ? "the hypervisor's table of guests is full" : strerror(errno);
}

/* PCID goes first, since the CPU may lack it. */
static bool write_request(const char *folder, struct request request)
{
    static const enum feature order[] = { PCID, XPTI };

    for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
        enum choice choice = request.choice[order[i]];

        if (choice != UNSAID &&
            !host_write(choice_name(choice), "/isolation/%s/%s", folder, feature_names[order[i]]))
            return false;
    }
    return true;
}

static bool set_for_later(const char *key, struct request request)
{
    char folder[64];

    snprintf(folder, sizeof(folder), "guests/%s", key);
    return !strcmp(key, DOM0_KEY) || write_request(folder, request);
}

/* A domain that has just ended needs no change. */
static bool set_now(const struct domain *domain, struct request request)
{
    char folder[64];

    snprintf(folder, sizeof(folder), "domains/%u", domain->id);
    return write_request(folder, request) || errno == ENOENT;
}

static const struct domain *domain_with_key(struct domains domains, const char *key)
{
    for (size_t i = domains.count; i-- > 0;) {
        if (!strcmp(domains.list[i].key, key))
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
             "uuid = \"...\", with one from /proc/sys/kernel/random/uuid. Nothing was changed.",
             config->path);
    strcpy(target->key, *config->uuid ? config->uuid : namesake->key);
    target->running = domain_with_key(domains, target->key);
    target->has_config = true;
    if (namesake && !target->running)
        warnx("warning: %s runs with another UUID than %s has, and stays as it is", namesake->name,
              config->path);
}

/* An exact name wins, so that no guest is taken for another that differs only in letter case. */
static void find_target(struct domains domains, const char *word, struct target *target)
{
    bool is_configured;

    *target = (struct target){ .running = domain_with_name(domains, word) };
    if (!target->running && parse_uuid(word, target->key)) {
        target->running = domain_with_key(domains, target->key);
    } else if (!target->running && is_file(word)) {
        config_read(word, &target->config);
        take_key_from_config(domains, target);
        return;
    } else if (!target->running) {
        is_configured = config_find(word, &target->config);
        if (!is_configured || strcmp(target->config.name, word) != 0)
            target->running = domain_known_as(domains, word);
        if (!target->running && !is_configured)
            errx(EXIT_FAILURE, "no domain, and no configuration in %s/xen, has the name \"%s\"",
                 options.etc, word);
        if (!target->running)
            take_key_from_config(domains, target);
    }
    if (target->running && !target->has_config) {
        strcpy(target->key, target->running->key);
        target->has_config = config_find(target->running->name, &target->config) &&
                             !strcmp(target->config.name, target->running->name);
    }
}

static void warn_if_uuid_will_change(const struct target *target)
{
    const struct guest_config *config = &target->config;

    if (!target->running || !target->running->id)
        return;
    if (!target->has_config)
        warnx("warning: %s/xen has no configuration for %s. The setting outlasts the next "
              "xl create only if it has the line: uuid = \"%s\"",
              options.etc, target->running->name, target->key);
    else if (strcmp(config->uuid, target->key) != 0)
        warnx("warning: %s has %s uuid=, so the next xl create loses the setting. It needs the "
              "line: uuid = \"%s\"",
              config->path, *config->uuid ? "another" : "no", target->key);
}

static void report(const struct target *target, const char *name, struct request stored)
{
    const char *xpti = choice_name(stored.choice[XPTI]), *pcid = choice_name(stored.choice[PCID]);

    if (!options.json) {
        printf("%s: xpti=%s pcid=%s, %s\n", *name ? name : target->key, xpti, pcid,
               target->running ? "now and from its next start" : "from its next start");
        return;
    }
    printf("{\"name\":");
    print_json_string(*name ? name : NULL);
    printf(",\"key\":\"%s\",\"stored\":{\"xpti\":\"%s\",\"pcid\":\"%s\"},\"running\":%s}\n",
           target->key, xpti, pcid, json_boolean(target->running));
}

/* During a reboot or a migration, two domains can have one UUID. */
static bool set_all_running(struct domains domains, const char *key, struct request request)
{
    for (size_t i = 0; i < domains.count; i++) {
        if (!strcmp(domains.list[i].key, key) && !set_now(&domains.list[i], request))
            return false;
    }
    return true;
}

int set_isolation(const char *word, const char *words)
{
    struct request request, stored;
    const char *name, *mistake = parse_request(words, &request);
    struct settings settings;
    struct domains domains;
    struct target target;

    if (mistake)
        errx(EXIT_USAGE, "%s", mistake);
    domains = host_domains(true);
    find_target(domains, word, &target);
    name = target.running ? target.running->name : target.has_config ? target.config.name : "";

    settings_lock();
    settings_load(&settings);
    stored = settings_find(&settings, target.key);
    merge_request(&stored, request);
    settings_prepare(&settings, target.key, stored, name);
    if (!set_for_later(target.key, stored))
        errx(EXIT_FAILURE, "%s. Nothing was changed.", refusal());

    /* Listed anew, for a domain that was created before the table had the setting. */
    struct domains latest = host_domains(false);

    if (!set_all_running(latest, target.key, request))
        errx(EXIT_FAILURE, "cannot change %s: %s. Nothing was stored.", name, refusal());
    settings_commit(&settings);

    warn_if_uuid_will_change(&target);
    report(&target, name, stored);
    settings_free(&settings);
    free(latest.list);
    free(domains.list);
    return EXIT_SUCCESS;
}

/* A file may come from a host with PCIDs. XPTI matters more, so it applies without them. */
static bool apply_one(struct domains domains, const char *key, struct request request)
{
    if (set_for_later(key, request) && set_all_running(domains, key, request))
        return true;
    warnx("%s: %s", key, refusal());
    request.choice[PCID] = UNSAID;
    if (!set_for_later(key, request) || !set_all_running(domains, key, request))
        warnx("%s: xpti=%s is not applied", key, choice_name(request.choice[XPTI]));
    return false;
}

static bool is_among_first(const struct settings *settings, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++) {
        if (!strcmp(settings->lines[i].key, key))
            return true;
    }
    return false;
}

int apply_settings(void)
{
    struct settings settings;
    size_t applied = 0, failed = 0, dropped = 0;

    settings_lock();
    settings_load(&settings);

    struct domains domains = host_domains(false);
    struct names known = host_list("/isolation/guests");

    /* A line with a mistake may be the one that a setting came from, so then none is dropped. */
    for (size_t i = 0; i < known.count && !settings.mistakes; i++) {
        if (is_among_first(&settings, settings.count, known.names[i]))
            continue;
        warnx("%s is not in %s, and goes back to the defaults", known.names[i], settings.path);
        failed += !apply_one(domains, known.names[i], settings_find(&settings, known.names[i]));
        dropped++;
    }
    for (size_t i = 0; i < settings.count; i++) {
        const char *key = settings.lines[i].key;

        if (!*key || is_among_first(&settings, i, key))
            continue;
        if (apply_one(domains, key, settings_find(&settings, key)))
            applied++;
        else
            failed++;
    }
    failed += settings.mistakes;

    printf(options.json ? "{\"applied\":%zu,\"dropped\":%zu,\"failed\":%zu}\n"
                        : "%zu applied, %zu dropped, %zu failed\n",
           applied, dropped, failed);
    names_free(known);
    free(domains.list);
    settings_free(&settings);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
