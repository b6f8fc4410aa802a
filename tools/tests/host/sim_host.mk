SIM_HOST_SOURCES := lib/format.c lib/priority_queue.c $(addprefix common/,lock.c timer.c sched.c \
	sched_account.c sched_control.c sched_op.c sched_place.c sched_vcpu.c vcpu_op.c \
	vcpu_timers.c domain.c domain_table.c domctl.c shutdown.c)
