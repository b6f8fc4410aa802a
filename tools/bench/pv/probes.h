/* What the benchmarks' guests share: the labels that tools/bench/meter.py reads, and some calls. */
#pragma once

#include "test.h"

#define EXTENT_ORDER 9
#define EXTENT_MIB   2

#define ROUNDS  200
#define WARM_UP 40

/* Gives the new end of the text, which must be followed by zeros. */
char *append_number(char *end, uint64_t number);

void report(const char *kind, const char *name, uint64_t number);
void begin_stretch(const char *name);

/* Calls the operation with rising numbers: WARM_UP times, and then ROUNDS times between probes. */
void measure(const char *name, void (*operation)(unsigned int number));

/* Blocks until the port has had this many events. */
void await_events(evtchn_port_t port, unsigned int count);

/* `which` is XEN_VCPUAFFINITY_HARD or XEN_VCPUAFFINITY_SOFT. */
void set_vcpu_affinity(domid_t id, unsigned int vcpu, uint32_t which, uint8_t cpu_mask);

/* Lets the guest have so much beyond the pages that it was built with. */
void allow_memory(const struct guest *guest, uint64_t mib);
