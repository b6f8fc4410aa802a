/* The local APIC, in xAPIC or x2APIC mode. All CPUs use the same mode. */
#pragma once

#include "lib/types.h"

#define LAPIC_TIMER         0x320
#define LAPIC_COUNTERS      0x340
#define LAPIC_LINT0         0x350
#define LAPIC_TIMER_INITIAL 0x380
#define LAPIC_TIMER_CURRENT 0x390
#define LAPIC_TIMER_DIVIDER 0x3e0

#define DELIVER_NMI        0x00400
#define LVT_MASKED         0x10000
#define LVT_TIMER_PERIODIC 0x20000
#define LVT_TIMER_DEADLINE 0x40000

#define APIC_BASE_X2APIC  0x400
#define APIC_BASE_ENABLED 0x800

/* The highest id that xAPIC mode, an IO-APIC or a plain MSI can name. */
#define XAPIC_MAX_ID 254

/* Puts this CPU's APIC in xAPIC mode. False if it is locked in x2APIC mode, or its id is too high.
 */
bool lapic_leave_x2apic(void);

/* Call once. `registers` maps the xAPIC's page, or is NULL for x2APIC mode. */
void lapic_select(void *registers);

/* Enables this CPU's APIC with every local source masked, but for NMIs if `takes_nmi`. */
void lapic_enable(bool takes_nmi);

/* Registers are named by their xAPIC offsets. */
uint32_t lapic_read(unsigned int offset);
void lapic_write(unsigned int offset, uint32_t value);
void lapic_eoi(void);
uint32_t lapic_own_id(void);

/* A write to one of the APIC's MSRs may overtake earlier stores, unless this comes between. */
void lapic_await_stores(void);

/* No IPI arrives before the sender's earlier stores. */
void lapic_send_nmi(unsigned int cpu); /* not to the calling CPU */
void lapic_send_init(unsigned int cpu);
void lapic_send_startup(unsigned int cpu, paddr_t trampoline);
