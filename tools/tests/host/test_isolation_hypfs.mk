include mm_world.mk
test_isolation_hypfs_SOURCES := $(MM_WORLD_SOURCES) common/hypfs.c lib/format.c lib/uuid.c \
	arch/x86/xpti/control.c arch/x86/xpti/hypfs.c
test_isolation_hypfs_HELPERS := $(MM_WORLD_HELPERS)
