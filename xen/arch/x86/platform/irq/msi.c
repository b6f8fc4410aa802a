/*
 * The MSI and MSI-X registers of dom0's PCI functions. dom0 sets the enable bits; addresses, data
 * and mask bits are the hypervisor's. An MSI-X table is read-only to dom0 wherever its BAR puts it.
 */
#include "arch/x86/cpu/features.h"
#include "arch/x86/platform/irq/irq.h"
#include "arch/x86/platform/machine.h"
#include "arch/x86/space/hypervisor_map.h"
#include "common/mem/device_memory.h"
#include "common/mem/heap.h"
#include "drivers/pci/pci.h"

#define MAX_DEVICES 8192
#define BUCKETS     64

#define MSI_CONTROL      2
#define MSI_ADDRESS      4
#define MSI_IS_WIDE      0x0080
#define MSI_IS_MASKABLE  0x0100
#define MSI_MORE_VECTORS 0x0070

#define MSIX_CONTROL    2
#define MSIX_TABLE      4
#define MSIX_LAST_ENTRY 0x07ff
#define MSIX_BAR        0x7
#define MSIX_MASKED     0x1

#define MESSAGE_ADDRESS(apic_id) (0xfee00000 | (uint32_t)(apic_id) << 12)

struct msix_entry {
    uint32_t address, address_high, data, control;
};

struct msi_device {
    struct msi_device *next;
    struct pci_function function;
    bool present;

    /* The offsets of the capabilities, or 0. */
    unsigned int msi, msix;

    unsigned int table_bar, table_offset, table_entries;

    /* The frames of the table that dom0 may only read. */
    mfn_t first_withheld;
    unsigned long withheld;

    /* The hypervisor's mappings are for good, so the last one is kept for reuse. */
    volatile struct msix_entry *table;
    paddr_t table_address;
    size_t mapped_size;
};

static struct msi_device *buckets[BUCKETS];
static unsigned int device_count;

static struct msi_device **bucket_of(uint16_t bdf)
{
    return &buckets[(bdf ^ bdf >> 8) % BUCKETS];
}

struct msi_device *msi_find_device(uint16_t segment, uint16_t bdf)
{
    struct msi_device *device = *bucket_of(bdf);

    while (device && (device->function.segment != segment || device->function.bdf != bdf))
        device = device->next;
    return device;
}

static char *map_configuration(uint16_t segment, uint16_t bdf)
{
    for (unsigned int i = 0; i < acpi.ecam_count; i++) {
        const struct acpi_ecam *ecam = &acpi.ecams[i];

        if (ecam->segment == segment && bdf >> 8 >= ecam->first_bus && bdf >> 8 <= ecam->last_bus)
            return space_map_device(ecam->address + bdf * PAGE_SIZE, PAGE_SIZE);
    }
    return NULL;
}

int msi_get_device(uint16_t segment, uint16_t bdf, struct msi_device **device)
{
    *device = msi_find_device(segment, bdf);
    if (*device)
        return 0;
    if (device_count == MAX_DEVICES)
        return -XEN_ENOSPC;

    struct pci_function function = { segment, bdf,
                                     segment ? map_configuration(segment, bdf) : NULL };

    if (segment && !function.ecam)
        return -XEN_ENODEV;
    *device = object_alloc(sizeof(**device));
    if (!*device)
        return -XEN_ENOMEM;
    (*device)->function = function;
    (*device)->next = *bucket_of(bdf);
    *bucket_of(bdf) = *device;
    device_count++;
    return 0;
}

static size_t table_size(const struct msi_device *device)
{
    return device->table_entries * sizeof(struct msix_entry);
}

/* Lifts the restriction if `bar` is 0. */
static void withhold_table(struct msi_device *device, paddr_t bar)
{
    if (device->withheld)
        iomem_release(device->first_withheld, device->withheld, IOMEM_READ_ONLY);
    device->withheld = 0;

    /* A table that starts in mid-page may follow registers that the driver has to write. */
    if (!bar || PAGE_OFFSET(bar + device->table_offset))
        return;

    unsigned long frames = DIV_ROUND_UP(table_size(device), PAGE_SIZE);

    device->first_withheld = paddr_to_mfn(bar + device->table_offset);
    if (!iomem_restrict(device->first_withheld, frames, IOMEM_READ_ONLY))
        device->withheld = frames;
}

/* A BAR that the function does not decode may hold any value, such as another device's address. */
void msi_device_reconfigured(struct msi_device *device)
{
    if (!device->present || !device->msix)
        return;

    bool decodes = pci_read(&device->function, PCI_COMMAND, 2) & PCI_COMMAND_MEMORY;

    withhold_table(device, decodes ? pci_bar_address(&device->function, device->table_bar) : 0);
}

int msi_device_added(struct msi_device *device)
{
    const struct pci_function *function = &device->function;

    /* Not the vendor id, which is all ones in a virtual function. */
    if (pci_read(function, PCI_COMMAND, 4) == UINT32_MAX)
        return -XEN_ENODEV;

    withhold_table(device, 0);
    device->present = true;
    device->msi = pci_find_capability(function, PCI_CAPABILITY_MSI);
    device->msix = pci_find_capability(function, PCI_CAPABILITY_MSIX);
    if (device->msix) {
        uint32_t control = pci_read(function, device->msix + MSIX_CONTROL, 2);
        uint32_t table = pci_read(function, device->msix + MSIX_TABLE, 4);

        device->table_entries = (control & MSIX_LAST_ENTRY) + 1;
        device->table_bar = table & MSIX_BAR;
        device->table_offset = table & ~MSIX_BAR;
    }
    msi_device_reconfigured(device);
    return 0;
}

void msi_device_removed(struct msi_device *device)
{
    withhold_table(device, 0);
    device->present = false;
}

bool msi_device_is_present(const struct msi_device *device)
{
    return device && device->present;
}

static int map_table(struct msi_device *device, paddr_t bar)
{
    paddr_t own_bar = pci_bar_address(&device->function, device->table_bar);
    paddr_t address = bar + device->table_offset, end = address + table_size(device);

    /* A virtual function's BARs read as zero, and then dom0's word has to do. */
    if ((own_bar && own_bar != bar) || bar % 16 || end < bar ||
        end > BIT(cpu_features.physical_bits))
        return -XEN_EINVAL;
    for (paddr_t page = ALIGN_DOWN(address, PAGE_SIZE); page < end; page += PAGE_SIZE) {
        mfn_t mfn = paddr_to_mfn(page);

        if (mfn_is_ram(mfn) || iomem_access_of(mfn) == IOMEM_DENIED)
            return -XEN_EINVAL;
    }

    if (address != device->table_address || table_size(device) > device->mapped_size) {
        void *table = space_map_device(address, table_size(device));

        if (!table)
            return -XEN_ENOMEM;
        device->table = table;
        device->table_address = address;
        device->mapped_size = table_size(device);
    }
    withhold_table(device, bar);
    return 0;
}

int msi_prepare(struct msi_device *device, paddr_t table_bar, unsigned int entry,
                struct msi_source *source)
{
    int error = device->present ? 0 : msi_device_added(device);

    if (error)
        return error;
    if (!(table_bar ? device->msix : device->msi))
        return -XEN_ENODEV;
    *source = (struct msi_source){ device, table_bar, table_bar ? entry : 0 };
    if (!table_bar)
        return 0;
    return entry < device->table_entries ? map_table(device, table_bar) : -XEN_EINVAL;
}

static void program_msix(volatile struct msix_entry *entry, uint8_t apic_id, uint8_t vector,
                         bool masked)
{
    uint32_t control = entry->control & ~MSIX_MASKED;

    /* An entry may change only while it is masked. The device holds back what comes meanwhile. */
    entry->control = control | MSIX_MASKED;
    entry->address = MESSAGE_ADDRESS(apic_id);
    entry->address_high = 0;
    entry->data = vector;
    if (!masked)
        entry->control = control;

    /* Flushes the posted writes. */
    (void)entry->control;
}

static void program_msi(const struct msi_device *device, uint8_t apic_id, uint8_t vector,
                        bool masked)
{
    const struct pci_function *function = &device->function;
    uint32_t control = pci_read(function, device->msi + MSI_CONTROL, 2);
    unsigned int address = device->msi + MSI_ADDRESS;
    unsigned int data = address + (control & MSI_IS_WIDE ? 8 : 4), mask = data + 4;

    if (control & MSI_MORE_VECTORS)
        pci_write(function, device->msi + MSI_CONTROL, 2, control & ~MSI_MORE_VECTORS);
    pci_write(function, address, 4, MESSAGE_ADDRESS(apic_id));
    if (control & MSI_IS_WIDE)
        pci_write(function, address + 4, 4, 0);
    pci_write(function, data, 2, vector);
    if (control & MSI_IS_MASKABLE)
        pci_write(function, mask, 4, masked);
}

void msi_program(const struct msi_source *source, uint8_t apic_id, uint8_t vector, bool masked)
{
    const struct msi_device *device = source->device;

    if (!device->present)
        return;
    if (source->is_msix)
        program_msix(&device->table[source->entry], apic_id, vector, masked);
    else if (device->msi)
        program_msi(device, apic_id, vector, masked);
}
