test_hypfs_SOURCES := common/control/hypfs.c common/control/buildinfo.c common/console/log.c common/lock.c lib/format.c \
	lib/string.c lib/options.c
test_hypfs_HELPERS := base_rig.c
