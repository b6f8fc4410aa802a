include mm_world.mk
test_isolation_hypfs_SOURCES := $(MM_WORLD_SOURCES) common/control/hypfs.c lib/format.c lib/uuid.c \
	arch/x86/control/isolation.c arch/x86/control/isolation_hypfs.c
test_isolation_hypfs_HELPERS := $(MM_WORLD_HELPERS)
