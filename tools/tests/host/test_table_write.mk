include mm_world.mk
test_table_write_SOURCES := $(MM_WORLD_SOURCES)
test_table_write_HELPERS := $(MM_WORLD_HELPERS)
