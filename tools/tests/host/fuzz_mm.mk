include mm_world.mk
fuzz_mm_SOURCES := $(MM_WORLD_SOURCES)
fuzz_mm_HELPERS := $(MM_WORLD_HELPERS) mm_script.c
