include mm_world.mk
test_mm_corners_SOURCES := $(MM_WORLD_SOURCES)
test_mm_corners_HELPERS := $(MM_WORLD_HELPERS)
