include mm_world.mk
test_mm_tables_SOURCES := $(MM_WORLD_SOURCES)
test_mm_tables_HELPERS := $(MM_WORLD_HELPERS)
