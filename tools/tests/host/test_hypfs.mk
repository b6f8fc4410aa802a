test_hypfs_SOURCES := common/hypfs.c common/hypfs_build.c common/log.c common/lock.c lib/format.c \
	lib/string.c lib/options.c
test_hypfs_HELPERS := base_rig.c
