include mm_world.mk
test_mm_memory_SOURCES := $(MM_WORLD_SOURCES)
test_mm_memory_HELPERS := $(MM_WORLD_HELPERS)
