test_grants_SOURCES := common/grant_table.c common/grant_map.c common/grant_copy.c \
	lib/options.c lib/string.c
