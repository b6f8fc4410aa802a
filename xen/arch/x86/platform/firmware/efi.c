/*
 * Reads UEFI's tables and calls its runtime services. The firmware is never told of a virtual
 * address map. It runs, one call at a time, on a root of its own that maps its runtime regions at
 * their machine addresses, where other roots have a guest; no guest root ever maps them.
 */
#include "arch/x86/platform/firmware/efi.h"

#include "arch/x86/hw/firmware_call.h"
#include "arch/x86/hw/hw.h"
#include "arch/x86/platform/firmware/firmware.h"
#include "arch/x86/space/hypervisor_map.h"
#include "arch/x86/space/page_tables.h"
#include "arch/x86/tlb/tlb.h"
#include "common/console/console.h"
#include "common/cpu.h"
#include "common/lock.h"
#include "common/mem/heap.h"
#include "common/port/guest_copy.h"
#include "lib/options.h"
#include "lib/string.h"

#define SYSTEM_TABLE_SIGNATURE 0x5453595320494249
#define SERVICES_SIGNATURE     0x56524553544e5552
#define REVISION_2             0x20000

#define TYPE_RUNTIME_CODE    5
#define TYPE_RUNTIME_DATA    6
#define ATTRIBUTE_WRITE_BACK BIT(3)
#define ATTRIBUTE_RUNTIME    BIT(63)

#define LOWER_HALF_FRAMES BIT(47 - PAGE_SHIFT)
#define MAX_REGION_FRAMES BIT(32 - PAGE_SHIFT)
#define MAX_VENDOR_CHARS  128

/* UEFI promises its services 128 KiB. */
#define STACK_ORDER 5

struct efi_header {
    uint64_t signature;
    uint32_t revision, size, checksum, reserved;
};

struct efi_system_table {
    struct efi_header header;
    uint64_t vendor;
    uint32_t vendor_revision;
    uint64_t consoles[6];
    uint64_t runtime_services, boot_services;
    uint64_t configuration_count, configuration;
};

struct efi_services {
    struct efi_header header;
    uint64_t functions[EFI_SERVICES];
};

struct efi_region {
    uint32_t type;
    uint64_t start, virtual_start, frames, attributes;
};

static bool use_services = true;

/* Copies, with a signature of zero if there is no such table. */
static struct efi_system_table system_table;
static struct efi_services services;
static uint16_t vendor[MAX_VENDOR_CHARS];

static struct spinlock call_lock = SPINLOCK_INIT(LOCK_DEVICE, 0);
static pte_t *root; /* NULL if no service can be called */
static char *stack_end;

static bool parse_efi_item(const char *item, void *context UNUSED)
{
    if (string_after(item, "attr=")) {
        printk("Option \"efi=%s\" is not honoured: the firmware's map decides what is cached",
               item);
        return true;
    }
    return parse_named_boolean(item, "rs", &use_services);
}

static bool parse_efi(const char *value)
{
    return parse_list(value, parse_efi_item, NULL);
}
BOOT_OPTION("efi", parse_efi);

static size_t region_count(void)
{
    size_t size = firmware.efi_descriptor_size;

    return size >= sizeof(struct efi_region) ? firmware.efi_memory_map_size / size : 0;
}

static struct efi_region region_at(size_t index)
{
    struct efi_region region;

    memcpy(&region, (const char *)firmware.efi_memory_map + index * firmware.efi_descriptor_size,
           sizeof(region));
    return region;
}

/* Gives the reason if it cannot. */
static const char *map_region(pte_t *l4, struct efi_region region)
{
    mfn_t first = paddr_to_mfn(region.start);
    pte_t flags = PTE_PRESENT | PTE_WRITABLE;

    if (region.frames > MAX_REGION_FRAMES || mfn_number(first) + region.frames > LOWER_HALF_FRAMES)
        return "a runtime region is out of range";
    if (!(region.attributes & ATTRIBUTE_WRITE_BACK))
        flags |= PTE_NO_CACHE | PTE_WRITE_THROUGH;
    if (region.type != TYPE_RUNTIME_CODE && region.type != TYPE_RUNTIME_DATA)
        flags |= PTE_NO_EXECUTE;

    for (unsigned long i = 0; i < region.frames; i++) {
        mfn_t mfn = mfn_add(first, i);

        if (mfn_is_ram(mfn))
            return "the boot loader called a runtime region free memory";
        if (!space_map_page(&space_heap_tables, l4, mfn_to_paddr(mfn), mfn, 1, flags))
            return "there is no memory for their tables";
    }
    return NULL;
}

static const char *prepare_services(void)
{
    if (!use_services)
        return "efi=no-rs turns them off";
    if (services.header.signature != SERVICES_SIGNATURE)
        return "their table is damaged";
    if (!region_count())
        return "the boot loader passed no UEFI memory map";

    pte_t *l4 = page_alloc();
    mfn_t stack = heap_alloc(STACK_ORDER, ANY_ADDRESS);

    if (!l4 || mfn_is_invalid(stack))
        return "there is no memory for their tables";
    for (size_t i = 0; i < region_count(); i++) {
        struct efi_region region = region_at(i);
        const char *problem = region.attributes & ATTRIBUTE_RUNTIME ? map_region(l4, region) : NULL;

        if (problem)
            return problem;
    }
    stack_end = mfn_to_virt(mfn_add(stack, BIT(STACK_ORDER)));
    root = l4;
    return NULL;
}

static void read_firmware(void *to, paddr_t from, size_t size)
{
    const void *mapping = from ? space_map_firmware(from, size) : NULL;

    if (mapping)
        memcpy(to, mapping, size);
}

void efi_init(void)
{
    if (!firmware.efi_system_table)
        return;
    read_firmware(&system_table, firmware.efi_system_table, sizeof(system_table));
    if (system_table.header.signature != SYSTEM_TABLE_SIGNATURE) {
        log_at(LOG_WARNING, "UEFI: there is no system table at %#lx", firmware.efi_system_table);
        return;
    }
    read_firmware(vendor, system_table.vendor, sizeof(vendor) - sizeof(vendor[0]));
    read_firmware(&services, system_table.runtime_services, sizeof(services));

    const char *problem = prepare_services();

    if (problem)
        printk("UEFI: no runtime services, because %s", problem);
    else
        printk("UEFI: runtime services are on");
}

static uint64_t call_locked(enum efi_service service, const uint64_t arguments[5])
{
    /* A fault in the firmware finds this CPU's data by its stack pointer, to panic with. */
    struct stack_top *top = (struct stack_top *)(stack_end - STACK_TOP_SIZE);

    *top = *hw_stack_top();
    memcpy(&root[L4_SLOT_M2P], (pte_t *)mfn_to_virt(this_cpu()->tlb->hypervisor_root) + L4_SLOT_M2P,
           (L4_SLOT_GUEST_AGAIN - L4_SLOT_M2P) * sizeof(pte_t));

    tlb_enter_firmware_root(virt_to_mfn(root));
    uint64_t status = hw_call_firmware(services.functions[service], arguments, top);
    tlb_leave_firmware_root();
    return status;
}

uint64_t efi_call_with(enum efi_service service, const uint64_t arguments[5])
{
    if (!root || (service > EFI_RESET_SYSTEM && services.header.revision < REVISION_2))
        return EFI_UNSUPPORTED;
    spin_lock(&call_lock);
    uint64_t status = call_locked(service, arguments);
    spin_unlock(&call_lock);
    return status;
}

void efi_reset(unsigned int kind)
{
    if (!root || !spin_trylock(&call_lock))
        return;
    call_locked(EFI_RESET_SYSTEM, (const uint64_t[5]){ kind, EFI_SUCCESS });
    spin_unlock(&call_lock);
}

static int get_vendor(union xenpf_efi_info *info)
{
    size_t length = 0, room = info->vendor.bufsz / sizeof(vendor[0]);
    uint16_t name[MAX_VENDOR_CHARS] = { 0 };

    for (; vendor[length] && length + 1 < room; length++)
        name[length] = vendor[length];
    info->vendor.revision = system_table.vendor_revision;
    return copy_to_guest(handle_gva(info->vendor.name), name,
                         MIN(length + 1, room) * sizeof(name[0]));
}

static int find_region(union xenpf_efi_info *info)
{
    for (size_t i = 0; i < region_count(); i++) {
        struct efi_region region = region_at(i);

        if (info->mem.addr - region.start < region.frames << PAGE_SHIFT) {
            info->mem.addr = region.start;
            info->mem.size = region.frames << PAGE_SHIFT;
            info->mem.attr = region.attributes;
            info->mem.type = region.type;
            return 0;
        }
    }
    return -XEN_ESRCH;
}

int efi_get_info(unsigned int index, union xenpf_efi_info *info)
{
    if (system_table.header.signature != SYSTEM_TABLE_SIGNATURE)
        return -XEN_ENOSYS;

    switch (index) {
    case XEN_FW_EFI_VERSION:
        info->version = system_table.header.revision;
        return 0;
    case XEN_FW_EFI_RT_VERSION:
        info->version = services.header.revision;
        return root ? 0 : -XEN_EOPNOTSUPP;
    case XEN_FW_EFI_CONFIG_TABLE:
        info->cfg.addr = system_table.configuration;
        info->cfg.nent = system_table.configuration_count;
        return 0;
    case XEN_FW_EFI_VENDOR:
        return get_vendor(info);
    case XEN_FW_EFI_MEM_INFO:
        return find_region(info);
    default:
        return -XEN_EOPNOTSUPP;
    }
}
