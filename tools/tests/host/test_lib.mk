test_lib_SOURCES := lib/format.c lib/options.c lib/string.c lib/calendar.c common/lock.c
test_lib_HELPERS := base_rig.c
