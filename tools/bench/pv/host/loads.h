/*
 * What the domains of `make bench-host` do with their CPUs.  Each "test" is one scene, which gets
 * a machine of its own from tools/bench/host_session.py.
 */
#pragma once

#include "probes.h"

#define MICROSECOND 1000UL
#define MAX(a, b)   ((a) > (b) ? (a) : (b))

/* The mailbox's values. */
enum {
    VALUE_BURST,        /* from dom0: how long to run ... */
    VALUE_NAP,          /* ... and then to sleep */
    VALUE_LONGEST_WAIT, /* from the guest */
    VALUE_ROUNDS
};

/* Works until that time, and gives the longest that it was kept from the CPU. */
uint64_t compute_until(uint64_t end);

/* A guest's entry points. */
_Noreturn void compute_for_ever(void);
_Noreturn void run_and_nap(void);

struct xen_domctl_getvcpuinfo first_vcpu_of(const struct guest *guest);

/* Tells the host, which may have no console to read, that every value is reported. */
_Noreturn void end_scene(void);
