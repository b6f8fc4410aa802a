SIM_HOST_SOURCES := lib/format.c lib/priority_queue.c common/cpu.c common/lock.c common/timer.c common/sched/pick.c \
	common/sched/account.c common/sched/toolstack.c common/lifecycle/sched_op.c common/sched/place.c common/sched/runnable.c common/lifecycle/vcpu_op.c \
	common/event/vcpu_timers.c common/lifecycle/create_destroy.c common/domain/table.c common/control/domctl.c common/lifecycle/shutdown.c
