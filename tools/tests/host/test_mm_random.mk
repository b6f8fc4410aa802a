include mm_world.mk
test_mm_random_SOURCES := $(MM_WORLD_SOURCES)
test_mm_random_HELPERS := $(MM_WORLD_HELPERS) mm_script.c
