/*
 * NMIs from the PIT, 18 a second. Its IRQ 0 goes through the first 8259 to the local APIC's LINT0,
 * which makes an NMI of it. Nothing else uses that way, and neither an IO-APIC nor an IOMMU is on
 * it. An NMI does not acknowledge the 8259, so the handler polls it, and learns whose NMI it was.
 */
#include "arch/x86/hw/hw.h"
#include "arch/x86/hw/lapic.h"
#include "arch/x86/platform/watchdog/nmi_source.h"

#define PIT_CHANNEL_0 0x40
#define PIT_COMMAND   0x43
#define PIT_PERIODIC  0x34 /* channel 0, both bytes, rate generator */

#define PIC_COMMAND 0x20
#define PIC_DATA    0x21

#define PIC_INITIALISE    0x11 /* edge-triggered and cascaded; three more bytes follow */
#define PIC_CASCADE_PIN   BIT(2)
#define PIC_8086_MODE     0x01
#define PIC_POLL          0x0c
#define PIC_END_INTERRUPT 0x20
#define POLLED_MASK       0x87
#define POLLED_IRQ_0      0x80
#define MASK_ALL          0xff
#define MASK_ALL_BUT_0    0xfe

static bool prepare_pit(void)
{
    hw_out(PIC_COMMAND, 1, PIC_INITIALISE);
    hw_out(PIC_DATA, 1, VECTOR_FIRST_IRQ); /* which is never delivered */
    hw_out(PIC_DATA, 1, PIC_CASCADE_PIN);
    hw_out(PIC_DATA, 1, PIC_8086_MODE);
    hw_out(PIC_DATA, 1, MASK_ALL);

    /* A count of zero is the longest period. */
    hw_out(PIT_COMMAND, 1, PIT_PERIODIC);
    hw_out(PIT_CHANNEL_0, 1, 0);
    hw_out(PIT_CHANNEL_0, 1, 0);

    /* Only the trial can tell whether the two chips are there. */
    return true;
}

static void rearm_pit(void)
{
    lapic_write(LAPIC_LINT0, DELIVER_NMI);
    hw_out(PIC_DATA, 1, MASK_ALL_BUT_0);
    hw_out(PIC_COMMAND, 1, PIC_END_INTERRUPT);
}

static bool pit_has_fired(void)
{
    hw_out(PIC_COMMAND, 1, PIC_POLL);
    return (hw_in(PIC_COMMAND, 1) & POLLED_MASK) == POLLED_IRQ_0;
}

static void stop_pit(void)
{
    hw_out(PIC_DATA, 1, MASK_ALL);
    lapic_write(LAPIC_LINT0, DELIVER_NMI | LVT_MASKED);
}

const struct nmi_source nmi_from_pit = {
    .name = "the PIT",
    .prepare = prepare_pit,
    .rearm = rearm_pit,
    .has_fired = pit_has_fired,
    .stop = stop_pit,
};
