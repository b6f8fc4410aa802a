include mm_world.mk
test_mm_entries_SOURCES := $(MM_WORLD_SOURCES)
test_mm_entries_HELPERS := $(MM_WORLD_HELPERS)
