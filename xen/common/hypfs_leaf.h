/*
 * Hypfs: the tree of values that dom0 reads and writes with xenhypfs. Each leaf is declared, by its
 * whole path, beside the state that it shows; directories follow from those paths.
 *
 * One component of a path may be a star, which stands for each member of a HYPFS_DIRECTORY.
 * Handlers get that member's name, or "". They run one at a time, under a LOCK_CONTROL.
 */
#pragma once

#include "lib/abi.h"

#define HYPFS_NAME_SIZE 40 /* holds a UUID */
#define HYPFS_TEXT_SIZE 128

enum hypfs_type {
    HYPFS_STRING,
    HYPFS_BOOL,
    HYPFS_UINT32,
    HYPFS_UINT64 /* for counters: libxenhypfs cannot write one */
};

/* The leaf's type says which field counts. */
struct hypfs_value {
    uint64_t number;
    char text[HYPFS_TEXT_SIZE];
};

struct hypfs_leaf {
    const char *path;
    enum hypfs_type type;

    /* The value of a leaf that has no read(). This text may be longer than HYPFS_TEXT_SIZE. */
    const char *text;
    uint64_t number;

    /* These return 0 or an error. A write that fails changes nothing, or is -XEN_ERESTART. */
    int (*read)(const char *member, struct hypfs_value *value);
    int (*write)(const char *member, const struct hypfs_value *value); /* NULL if read-only */
};

struct hypfs_directory {
    const char *path;

    /* Names one more member, or returns false. *cursor starts as 0, and is the handler's own. */
    bool (*next)(unsigned long *cursor, char member[HYPFS_NAME_SIZE]);

    /*
     * Whether a path may go through this name. To let a write create a member, accept names that
     * next() does not list yet, and read them as defaults: libxenhypfs reads before it writes.
     */
    bool (*accepts)(const char *member);
};

#define HYPFS_LEAF(name, ...)                                                                      \
    static const struct hypfs_leaf hypfs_leaf_##name                                               \
        __attribute__((used, section("hypfs_leaves"), aligned(8))) = { __VA_ARGS__ }

/* A boot option that `xl set-parameters` can change. The parser must change nothing if it fails. */
#define HYPFS_PARAMETER(option_name, parser, current_text)                                         \
    static int read_##parser(UNUSED const char *member, struct hypfs_value *value)                 \
    {                                                                                              \
        current_text(value->text, sizeof(value->text));                                            \
        return 0;                                                                                  \
    }                                                                                              \
    static int write_##parser(UNUSED const char *member, const struct hypfs_value *value)          \
    {                                                                                              \
        return parser(value->text) ? 0 : -XEN_EINVAL;                                              \
    }                                                                                              \
    HYPFS_LEAF(parser, .path = "/params/" option_name, .read = read_##parser,                      \
               .write = write_##parser)

#define HYPFS_DIRECTORY(name, ...)                                                                 \
    static const struct hypfs_directory hypfs_directory_##name                                     \
        __attribute__((used, section("hypfs_directories"), aligned(8))) = { __VA_ARGS__ }
