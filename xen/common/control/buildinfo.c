/* Hypfs's /buildinfo, in Xen's layout. */
#include "common/control/version.h"
#include "common/hypfs_leaf.h"

#ifdef XENOLITH_DEBUG
#define DEBUG_SETTING "CONFIG_DEBUG=y\n"
#else
#define DEBUG_SETTING "# CONFIG_DEBUG is not set\n"
#endif

static int read_minor(UNUSED const char *member, struct hypfs_value *value)
{
    value->number = reported_minor();
    return 0;
}

HYPFS_LEAF(changeset, .path = "/buildinfo/changeset", .text = XEN_CHANGESET);
HYPFS_LEAF(compiler, .path = "/buildinfo/compileinfo/compiler", .text = XEN_COMPILER);
HYPFS_LEAF(compile_by, .path = "/buildinfo/compileinfo/compile_by", .text = XEN_COMPILE_BY);
HYPFS_LEAF(compile_date, .path = "/buildinfo/compileinfo/compile_date", .text = XEN_COMPILE_DATE);
HYPFS_LEAF(compile_domain, .path = "/buildinfo/compileinfo/compile_domain",
           .text = XEN_COMPILE_DOMAIN);
HYPFS_LEAF(config, .path = "/buildinfo/config",
           .text = "CONFIG_X86=y\nCONFIG_PV=y\n" DEBUG_SETTING);
HYPFS_LEAF(extra, .path = "/buildinfo/version/extra", .text = XEN_EXTRA_VERSION);
HYPFS_LEAF(major, .path = "/buildinfo/version/major", .type = HYPFS_UINT32,
           .number = REPORTED_MAJOR);
HYPFS_LEAF(minor, .path = "/buildinfo/version/minor", .type = HYPFS_UINT32, .read = read_minor);
