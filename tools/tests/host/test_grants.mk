test_grants_SOURCES := common/grant/grant_table.c common/grant/grant_table_op.c \
	common/grant/pinning.c common/grant/map.c common/grant/copy.c \
	lib/options.c lib/string.c
