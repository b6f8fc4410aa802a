include mm_world.mk
test_channels_random_SOURCES := $(MM_WORLD_SOURCES) $(CHANNEL_SOURCES)
test_channels_random_HELPERS := $(MM_WORLD_HELPERS) channel_stand_ins.c event_script.c \
	grant_script.c
