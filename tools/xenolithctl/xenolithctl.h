/* xenolithctl shows and sets the isolation of Xenolith's domains. This is what its parts share. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(pattern)   __attribute__((format(printf, pattern, (pattern) + 1)))

#define EXIT_USAGE 2

/* A key names a guest across its boots: its UUID in lower case, or DOM0_KEY. */
#define KEY_SIZE 37
#define DOM0_KEY "dom0"

/* main.c */

struct options {
    bool json;
    const char *etc;
    double interval;     /* seconds */
    unsigned long count; /* 0 for no end */
};

extern struct options options;

/* The commands return the program's exit status. */
int show_own_status(unsigned int isolation);
int show_host_status(void);
int show_stats(void);
int set_isolation(const char *target, const char *words);
int apply_settings(void);

/* text.c. Running out of memory ends the program. */

void *resize(void *array, size_t count, size_t size);
char *text_of(const char *pattern, ...) PRINTF(1);
char *trim(char *text);

/* Replaces control characters, so that a name cannot steer a terminal or add a line to a file. */
char *make_printable(char *text);

/* Puts a valid UUID, in either case, into key. */
bool parse_uuid(const char *text, char key[KEY_SIZE]);

/* NULL is null. */
void print_json_string(const char *text);
const char *json_boolean(bool value);
const char *on_or_off(bool value);

/* platform.c */

enum hypervisor {
    NOT_PARAVIRTUAL,
    OTHER_XEN,
    XENOLITH
};

/* The bits of CPUID leaf 0x40000101. */
#define ISOLATION_XPTI         1
#define ISOLATION_PCID         2
#define ISOLATION_GLOBAL_PAGES 4

struct platform {
    enum hypervisor hypervisor;
    bool is_dom0;
    unsigned int isolation;
};

struct platform identify_platform(void);

/* settings.c: the stored choices. */

enum feature {
    XPTI,
    PCID,
    FEATURES
};

enum choice {
    UNSAID,
    DEFAULT,
    OFF,
    ON
};

struct request {
    enum choice choice[FEATURES];
};

struct settings_line {
    char *text;
    char key[KEY_SIZE]; /* empty for a comment, or a line with a mistake */
    struct request request;
};

struct settings {
    char path[PATH_MAX];
    struct settings_line *lines;
    size_t count, mistakes;
};

extern const char *const feature_names[FEATURES];
const char *choice_name(enum choice choice);

/* Reads words such as "xpti=on pcid=off". Gives NULL, or a description of the mistake. */
const char *parse_request(const char *words, struct request *request);
void merge_request(struct request *into, struct request from);

/* Keeps other writers out until the program ends. */
void settings_lock(void);

/* Warns of each mistake. A missing file is an empty one. */
void settings_load(struct settings *settings);
void settings_free(struct settings *settings);

/* What is not stored is DEFAULT. */
struct request settings_find(const struct settings *settings, const char *key);

/* A change is written beside the file, and then takes its place or is dropped at exit. */
void settings_prepare(const struct settings *settings, const char *key, struct request request,
                      const char *name);
void settings_commit(const struct settings *settings);

/* host.c: what hypfs and xenstore say. */

struct names {
    char **names;
    size_t count;
};

struct domain {
    unsigned int id;
    char key[KEY_SIZE], uuid[KEY_SIZE];
    char name[128];
};

struct domains {
    struct domain *list;
    size_t count;
};

/* These fail with errno set. A domain can vanish at any time, which gives ENOENT. */
char *host_read(const char *pattern, ...) PRINTF(1);
bool host_write(const char *value, const char *pattern, ...) PRINTF(2);

struct names host_list(const char *path);
void names_free(struct names names);

/* In order of their ids. Names need xenstored, which may not be running early in the boot. */
struct domains host_domains(bool with_names);

/* config.c: xl's configuration files. */

struct guest_config {
    char path[PATH_MAX], name[128];
    char uuid[KEY_SIZE]; /* empty if it has none */
};

/* Ends the program if xl could not use the file. */
void config_read(const char *path, struct guest_config *config);

/* Looks for a guest's name in xen/auto and in xen/NAME.cfg under /etc. */
bool config_find(const char *name, struct guest_config *config);
