include mm_world.mk
test_mm_log_dirty_SOURCES := $(MM_WORLD_SOURCES)
test_mm_log_dirty_HELPERS := $(MM_WORLD_HELPERS)
