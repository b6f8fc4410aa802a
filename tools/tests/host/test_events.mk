test_events_SOURCES := common/event.c common/event_bind.c common/event_fifo.c common/event_op.c \
	common/lock.c
test_events_HELPERS := base_rig.c
