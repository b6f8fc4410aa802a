test_events_SOURCES := common/event/send.c common/event/bind.c common/event/fifo.c common/event/event_op.c \
	common/lock.c
test_events_HELPERS := base_rig.c
