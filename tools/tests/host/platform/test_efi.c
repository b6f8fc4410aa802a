/* What UEFI's runtime services may touch, and what follows when they fault. */
#include "arch/x86/hw/firmware/firmware_call.h"
#include "arch/x86/platform/firmware/efi.h"
#include "arch/x86/platform/firmware/efi_root.h"
#include "arch/x86/platform/firmware/firmware.h"
#include "machine/cpu.h"
#include "machine/machine.h"
#include "test.h"

#include <string.h>

#define SYSTEM_TABLE 0x1000
#define SERVICES     0x2000
#define CODE         GIB(1)
#define DATA         (CODE + MIB(2))
#define ACPI_STORAGE (CODE + MIB(4))
#define HIGH_DEVICE  GIB(64)
#define SPI_FLASH    0xfed1f000
#define BOOT_DATA    MIB(6)
#define FREE_MEMORY  MIB(7)
#define FALSE_ACPI   MIB(8)
#define UNLISTED_RAM MIB(9)

#define WRITE_BACK BIT(3)
#define RUNTIME    BIT(63)
#define RIGHTS     (PTE_PRESENT | PTE_WRITABLE | PTE_NO_CACHE | PTE_NO_EXECUTE)

static const struct efi_region regions[] = {
    { 5, CODE, 0, 1, WRITE_BACK | RUNTIME }, { 6, DATA, 0, 1, WRITE_BACK },
    { 10, ACPI_STORAGE, 0, 1, WRITE_BACK },  { 11, HIGH_DEVICE, 0, BIT(18), 0 },
    { 4, BOOT_DATA, 0, 1, WRITE_BACK },      { 7, FREE_MEMORY, 0, 1, WRITE_BACK },
    { 10, FALSE_ACPI, 0, 1, WRITE_BACK },
};

static void (*service)(void);
static jmp_buf abandoned;
static uint64_t abandoned_with;

WRAP(uint64_t, hw_call_firmware, uint64_t function, const uint64_t arguments[5] UNUSED,
     void *stack_top UNUSED)
{
    CHECK_EQ(function, CODE);
    if (setjmp(abandoned))
        return abandoned_with;
    service();
    return EFI_SUCCESS;
}

WRAP(void, hw_abandon_firmware, uint64_t result)
{
    abandoned_with = result;
    longjmp(abandoned, 1);
}

static uint64_t run(void (*body)(void))
{
    if (!firmware.efi_system_table) {
        machine_boot(2);

        uint64_t *system = (uint64_t *)(direct_map + SYSTEM_TABLE);
        uint64_t *services = (uint64_t *)(direct_map + SERVICES);

        memcpy(system, "IBI SYST", 8);
        system[11] = SERVICES;
        memcpy(services, "RUNTSERV", 8);
        services[3 + EFI_GET_TIME] = CODE;
        firmware.efi_system_table = SYSTEM_TABLE;
        firmware.efi_memory_map = regions;
        firmware.efi_memory_map_size = sizeof(regions);
        firmware.efi_descriptor_size = sizeof(regions[0]);
        efi_init();
    }
    service = body;
    return efi_call(EFI_GET_TIME, 0);
}

static pte_t entry_at(unsigned long address)
{
    pte_t entry = hw_read_cr3() | PTE_PRESENT;

    for (unsigned int level = 4; level && entry & PTE_PRESENT; level--)
        entry = ((pte_t *)mfn_to_virt(pte_mfn(entry)))[table_index(address, level)];
    return entry;
}

static pte_t touch(unsigned long address)
{
    if (!entry_at(address))
        CHECK(efi_handle_fault(VECTOR_PF, CODE, address));
    return entry_at(address) & (PTE_ADDRESS | RIGHTS);
}

static void touch_what_real_firmware_does(void)
{
    CHECK_EQ(entry_at(CODE), CODE | PTE_PRESENT | PTE_WRITABLE);
    CHECK_EQ(entry_at(DATA), DATA | PTE_PRESENT | PTE_WRITABLE);
    CHECK_EQ(touch(0x472), PTE_PRESENT | PTE_WRITABLE | PTE_NO_EXECUTE);
    CHECK_EQ(touch(ACPI_STORAGE), ACPI_STORAGE | PTE_PRESENT | PTE_WRITABLE);
    CHECK_EQ(touch(SPI_FLASH), SPI_FLASH | RIGHTS);
    CHECK_EQ(touch(HIGH_DEVICE), HIGH_DEVICE | RIGHTS);
}

TEST(firmware_gets_its_own_memory_and_devices)
{
    CHECK_EQ(run(touch_what_real_firmware_does), EFI_SUCCESS);
}

static void read_and_write_boot_data(void)
{
    static const char zeros[PAGE_SIZE];
    pte_t entry = touch(BOOT_DATA);

    CHECK_EQ(entry & RIGHTS, PTE_PRESENT | PTE_NO_EXECUTE);
    CHECK((entry & PTE_ADDRESS) != BOOT_DATA);
    CHECK(!memcmp(mfn_to_virt(pte_mfn(entry)), zeros, PAGE_SIZE));
    efi_handle_fault(VECTOR_PF, CODE, BOOT_DATA);
}

TEST(boot_services_memory_reads_as_zeros_and_takes_no_write)
{
    CHECK_EQ(run(read_and_write_boot_data), EFI_ABORTED);
    CHECK(logged("it may not touch 0x600000"));
}

static void ask_for_ram(void)
{
    CHECK(!efi_root_add_page(FREE_MEMORY));
    CHECK(!efi_root_add_page(FALSE_ACPI));
    CHECK(!efi_root_add_page(UNLISTED_RAM));
    CHECK(!efi_root_add_page(GIB(5)));
    CHECK(!efi_root_add_page(HYPERVISOR_END));
}

TEST(firmware_gets_no_ram_of_the_heaps)
{
    CHECK_EQ(run(ask_for_ram), EFI_SUCCESS);
}

static void touch_without_end(void)
{
    for (paddr_t offset = 0; offset < GIB(1); offset += MIB(2))
        touch(HIGH_DEVICE + offset);
}

TEST(running_out_of_tables_ends_the_call)
{
    CHECK_EQ(run(touch_without_end), EFI_ABORTED);
}

static void divide_by_zero(void)
{
    efi_handle_fault(0, CODE + 5, 0);
}

TEST(a_fault_turns_the_services_off_and_says_so)
{
    union xenpf_efi_info info;

    CHECK_EQ(run(divide_by_zero), EFI_ABORTED);
    CHECK(logged("runtime services are now off, because GetTime took exception 0 at 0x40000005"));
    CHECK_EQ(entry_at(CODE), 0);
    CHECK_EQ(run(NULL), EFI_UNSUPPORTED);
    CHECK_EQ(efi_get_info(XEN_FW_EFI_RT_VERSION, &info), -XEN_EOPNOTSUPP);
}

static void let_others_fault(void)
{
    CHECK(!efi_handle_fault(VECTOR_GP, IMAGE_START, 0));
    cpu_select(1);
    CHECK(!efi_handle_fault(VECTOR_PF, 0, 0));
    cpu_select(0);
}

TEST(the_hypervisors_own_faults_are_not_blamed_on_the_firmware)
{
    CHECK_EQ(run(let_others_fault), EFI_SUCCESS);
    CHECK(!efi_handle_fault(VECTOR_PF, 0, 0));
}
