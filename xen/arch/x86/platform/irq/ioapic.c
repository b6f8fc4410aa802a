/* The IO-APICs' registers. The 8259s are masked for good. irq_lock guards the index registers. */
#include "arch/x86/hw/hw.h"
#include "arch/x86/platform/irq/irq.h"
#include "arch/x86/platform/machine.h"
#include "arch/x86/space/hypervisor_map.h"
#include "common/console/console.h"
#include "common/mem/device_memory.h"

#define IOAPIC_SIZE 0x20
#define INDEX_WORD  0
#define DATA_WORD   4

#define REGISTER_VERSION  0x01
#define REGISTER_PIN(pin) (0x10 + 2 * (pin))
#define MAX_PINS          120 /* what an 8-bit index reaches */

#define PIN_DELIVERY   0x00700
#define PIN_SMI        0x00200
#define PIN_ACTIVE_LOW 0x02000
#define PIN_LEVEL      0x08000
#define PIN_MASKED     0x10000

#define PIC_PRIMARY_MASK   0x21
#define PIC_SECONDARY_MASK 0xa1

struct ioapic {
    volatile uint32_t *words;
    paddr_t address;
    unsigned int first_gsi, pins;
};

static struct ioapic ioapics[ACPI_MAX_IOAPICS];
static unsigned int ioapic_count;
unsigned int gsi_count;

static uint32_t read_register(const struct ioapic *ioapic, unsigned int index)
{
    ioapic->words[INDEX_WORD] = index;
    return ioapic->words[DATA_WORD];
}

static void write_register(const struct ioapic *ioapic, unsigned int index, uint32_t value)
{
    ioapic->words[INDEX_WORD] = index;
    ioapic->words[DATA_WORD] = value;
}

static const struct ioapic *ioapic_of(unsigned int gsi)
{
    for (unsigned int i = 0; i < ioapic_count; i++) {
        if (gsi - ioapics[i].first_gsi < ioapics[i].pins)
            return &ioapics[i];
    }
    return NULL;
}

bool ioapic_has_pin(unsigned int gsi)
{
    return ioapic_of(gsi);
}

void ioapic_update_mask(unsigned int gsi, const struct pin_setting *setting)
{
    const struct ioapic *ioapic = ioapic_of(gsi);
    uint32_t low = setting->vector;

    low |= setting->level ? PIN_LEVEL : 0;
    low |= setting->active_low ? PIN_ACTIVE_LOW : 0;
    low |= setting->masked ? PIN_MASKED : 0;
    write_register(ioapic, REGISTER_PIN(gsi - ioapic->first_gsi), low);

    /* The write is posted, and must take effect before an EOI lets the pin fire again. */
    if (setting->masked)
        read_register(ioapic, REGISTER_VERSION);
}

void ioapic_set_pin(unsigned int gsi, const struct pin_setting *setting)
{
    const struct ioapic *ioapic = ioapic_of(gsi);

    write_register(ioapic, REGISTER_PIN(gsi - ioapic->first_gsi) + 1,
                   (uint32_t)setting->apic_id << 24);
    ioapic_update_mask(gsi, setting);
}

int ioapic_read_register(paddr_t address, unsigned int index, uint32_t *value)
{
    for (unsigned int i = 0; i < ioapic_count; i++) {
        if (ioapics[i].address == address && index < REGISTER_PIN(ioapics[i].pins)) {
            *value = read_register(&ioapics[i], index);
            return 0;
        }
    }
    return -XEN_EINVAL;
}

static void add_ioapic(const struct acpi_ioapic *listed)
{
    struct ioapic ioapic = { space_map_device(listed->address, IOAPIC_SIZE), listed->address,
                             listed->first_gsi, 0 };
    uint32_t version = ioapic.words ? read_register(&ioapic, REGISTER_VERSION) : UINT32_MAX;

    ioapic.pins = MIN((version >> 16 & 0xff) + 1, MAX_PINS);
    if (version == UINT32_MAX || ioapic.first_gsi > MAX_GSIS - ioapic.pins) {
        log_at(LOG_WARNING, "The IO-APIC at %#lx is unused: it is silent, or has GSIs above %u",
               ioapic.address, MAX_GSIS - 1);
        return;
    }

    /* Making a pin edge-triggered also ends its wait for an EOI. SMIs are the firmware's. */
    for (unsigned int pin = 0; pin < ioapic.pins; pin++) {
        if ((read_register(&ioapic, REGISTER_PIN(pin)) & PIN_DELIVERY) != PIN_SMI)
            write_register(&ioapic, REGISTER_PIN(pin), PIN_MASKED);
    }

    /* Not denied, because some firmware's AML reads the page. */
    iomem_restrict(paddr_to_mfn(ioapic.address), 1, IOMEM_READ_ONLY);
    ioapics[ioapic_count++] = ioapic;
    gsi_count = MAX(gsi_count, ioapic.first_gsi + ioapic.pins);
}

void pics_mask(void)
{
    hw_out(PIC_PRIMARY_MASK, 1, 0xff);
    hw_out(PIC_SECONDARY_MASK, 1, 0xff);
}

void ioapic_init(void)
{
    for (unsigned int i = 0; i < acpi.ioapic_count; i++)
        add_ioapic(&acpi.ioapics[i]);
    if (!ioapic_count)
        log_at(LOG_WARNING, "No IO-APIC: only devices with MSI can interrupt");
}
