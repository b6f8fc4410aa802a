/*
 * Boots the hypervisor on each machine of a collection of ACPI tables, and checks what it decides.
 * A machine is a folder with a file for each table, named by its signature. `make check-acpi` names
 * the collection in ACPI_TABLES; without that, the test makes one up.
 *
 * A parser that platform_init() reaches needs nothing here: it runs on every machine, and a warning
 * of its that starts with "ACPI:" fails that machine. To check what follows from a table, add a
 * function to `checks`. Those read the tables' bytes themselves, so as not to trust the parsers.
 */
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/x86/platform/irq/irq.h"
#include "arch/x86/platform/machine.h"
#include "arch/x86/platform/platform.h"
#include "arch/x86/platform/ports.h"
#include "common/mem/device_memory.h"
#include "drivers/iommu/iommu.h"
#include "drivers/iommu/iommu_driver.h"
#include "machine/devices.h"
#include "machine/guest.h"
#include "machine/parts.h"
#include "test.h"

#define RSDP        0xe0000
#define RSDT        0x1000
#define FIRST_TABLE 0x2000
#define HEADER_SIZE 36

#define REDUCED_HARDWARE BIT(20)

static unsigned int numbered_cpus;

static void put(uint8_t *bytes, size_t offset, size_t size, uint64_t value)
{
    memcpy(bytes + offset, &value, size);
}

static void set_checksum(uint8_t *bytes, size_t size, size_t place)
{
    bytes[place] = 0;
    for (size_t i = 0; i < size; i++)
        bytes[place] -= i == place ? 0 : bytes[i];
}

static void finish_table(uint8_t *table, const char *signature, size_t size)
{
    memcpy(table, signature, 4);
    put(table, 4, 4, size);
    set_checksum(table, size, 9);
}

static int is_listed(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* The machine's own folder is the current one. */
WRAP(void, firmware_write_tables, unsigned int cpu_total)
{
    uint8_t *memory = (uint8_t *)direct_map;
    struct dirent **files;
    int count = scandir(".", &files, is_listed, alphasort);
    size_t next = FIRST_TABLE;

    real_firmware_write_tables(cpu_total);
    CHECK(count > 0 && count <= ACPI_MAX_TABLES);
    for (int i = 0; i < count; i++) {
        ssize_t size = read(open(files[i]->d_name, O_RDONLY), memory + next, RSDP - next);

        CHECK(size >= HEADER_SIZE && next + size < RSDP);
        put(memory + RSDT, HEADER_SIZE + 4 * i, 4, next);
        next += size;
    }
    finish_table(memory + RSDT, "RSDT", HEADER_SIZE + 4 * count);
    put(memory + RSDP, 16, 4, RSDT);
    set_checksum(memory + RSDP, 20, 8);
}

/* The one fake IO-APIC answers for each that is listed. Any other device reads as zeros. */
WRAP(void *, space_map_device, paddr_t address, size_t size)
{
    static void *ioapic;

    for (unsigned int i = 0; i < acpi.ioapic_count; i++) {
        if (acpi.ioapics[i].address == address)
            return ioapic = ioapic ? ioapic : ioapic_registers();
    }
    return calloc(1, size);
}

/* The fake CPUs have APIC ids of their own, so the others are numbered but not started. */
WRAP(void, platform_init, const void *rsdp)
{
    real_platform_init(rsdp);
    numbered_cpus = cpu_count;
    cpu_count = 1;
}

static struct acpi_table table_named(const char *signature)
{
    return acpi_find_table(&acpi, signature);
}

static void check_ports(uint64_t first, unsigned int count)
{
    for (uint64_t port = first; first && port < first + count; port++) {
        if (port > UINT16_MAX || !platform_port_is_direct(dom0, port, 1))
            test_fail(__FILE__, __LINE__, "dom0 needs port %#lx, which is withheld", port);
    }
}

static void check_page(paddr_t address)
{
    if (address && iomem_access_of(paddr_to_mfn(address)) != IOMEM_WRITABLE)
        test_fail(__FILE__, __LINE__, "dom0 needs the page at %#lx, which is withheld", address);
}

/* A Generic Address Structure. */
static void check_register(struct acpi_table table, size_t offset)
{
    uint64_t space = acpi_field(table, offset, 1), address = acpi_field(table, offset + 4, 8);

    if (space == ACPI_SPACE_PORT)
        check_ports(address, MAX(acpi_field(table, offset + 1, 1) / 8, 1));
    else if (space == ACPI_SPACE_MEMORY)
        check_page(address);
}

static void no_table_is_refused(void)
{
    for (const char *line = log_text(); (line = strstr(line, "ACPI:")); line++) {
        const char *end = strchrnul(line, '\n');

        if (!memmem(line, end - line, "bad checksum", strlen("bad checksum")))
            test_fail(__FILE__, __LINE__, "%.*s", (int)(end - line), line);
    }
    CHECK(table_named("FACP").size && table_named("APIC").size);
}

static bool is_numbered(uint32_t apic_id)
{
    for (unsigned int cpu = 0; cpu < numbered_cpus; cpu++) {
        if (cpus[cpu].apic_id == apic_id)
            return true;
    }
    return false;
}

static void every_cpu_and_ioapic_is_used(void)
{
    struct acpi_table madt = table_named("APIC");

    for (size_t at = 44; at < madt.size; at += madt.bytes[at + 1]) {
        if (madt.bytes[at] == 0 && acpi_field(madt, at + 4, 4) & 1)
            CHECK(is_numbered(acpi_field(madt, at + 3, 1)));
        if (madt.bytes[at] == 9 && acpi_field(madt, at + 8, 4) & 1)
            CHECK(is_numbered(acpi_field(madt, at + 4, 4)));
        if (madt.bytes[at] == 1)
            CHECK(ioapic_has_pin(acpi_field(madt, at + 8, 4)));
    }
}

static void the_sci_has_a_level_triggered_pin(void)
{
    unsigned int sci = acpi_field(table_named("FACP"), 46, 2);
    unsigned int gsi = sci < ISA_IRQS ? acpi.isa_irqs[sci].gsi : sci;

    CHECK(!sci || (ioapic_has_pin(gsi) && irqs[gsi]->level));
}

static void dom0_reaches_the_fixed_registers(void)
{
    /* For each block, where its length is. */
    static const uint8_t lengths[] = { 88, 88, 89, 89, 90, 91, 92, 93 };
    struct acpi_table fadt = table_named("FACP");

    check_ports(acpi_field(fadt, 48, 4), 1);
    for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
        check_ports(acpi_field(fadt, 56 + 4 * i, 4), acpi_field(fadt, lengths[i], 1));
        check_register(fadt, 148 + 12 * i);
    }

    /* Reset, sleep control and sleep status. */
    check_register(fadt, 116);
    check_register(fadt, 244);
    check_register(fadt, 256);
}

static void dom0_reaches_the_error_log_and_the_console(void)
{
    struct acpi_table erst = table_named("ERST");

    for (size_t at = 48; at < erst.size; at += 32)
        check_register(erst, at + 4);
    check_register(table_named("SPCR"), 40);
}

/* Reduced hardware has no PM1 block, whatever its FADT's fields hold. */
static void switching_off_uses_the_right_register(void)
{
    struct acpi_table fadt = table_named("FACP");

    CHECK_EQ(!acpi.pm1_control[0].address, !!(acpi_field(fadt, 112, 4) & REDUCED_HARDWARE));
    CHECK_EQ(acpi.sleep_control.address, acpi_field(fadt, 248, 8));
}

static void a_clock_can_measure_the_tsc(void)
{
    CHECK((acpi.pm_timer.address && acpi.pm_timer.space == ACPI_SPACE_PORT) || acpi.hpet);
}

/* Neither the hypervisor nor dom0 may take one of our devices for a PCI function's registers. */
static void configuration_space_is_clear_of_what_is_withheld(void)
{
    CHECK_EQ(acpi.ecam_count, (MAX(table_named("MCFG").size, 44) - 44) / 16);
    for (const struct acpi_ecam *ecam = acpi.ecams; ecam < acpi.ecams + acpi.ecam_count; ecam++) {
        for (paddr_t at = MIB(ecam->first_bus); at < MIB(ecam->last_bus + 1); at += PAGE_SIZE) {
            if (!iommu_owns_function(at / PAGE_SIZE))
                check_page(ecam->address + at);
        }
    }
}

/* Firmware may give cause not to remap, but its table is understood and its units are found. */
static void the_iommus_are_found(void)
{
    struct acpi_table dmar = table_named("RMAD"), ivrs = table_named("SRVI");
    const struct iommu_layout *layout = &iommus.layout;
    paddr_t first_unit = acpi_field(dmar.size ? dmar : ivrs, 56, 8);

    CHECK(!table_named("DMAR").size && !table_named("IVRS").size);
    CHECK(!layout->obstacle || !strstr(layout->obstacle, "damaged"));
    CHECK_EQ(iommus.count, layout->unit_count);
    if (first_unit && !PAGE_OFFSET(first_unit))
        CHECK_EQ(layout->units[0].address, first_unit);
    if (layout->obstacle)
        printf("    no remapping: %s\n", layout->obstacle);
}

static void (*const checks[])(void) = {
    no_table_is_refused,
    every_cpu_and_ioapic_is_used,
    the_sci_has_a_level_triggered_pin,
    dom0_reaches_the_fixed_registers,
    dom0_reaches_the_error_log_and_the_console,
    switching_off_uses_the_right_register,
    a_clock_can_measure_the_tsc,
    configuration_space_is_clear_of_what_is_withheld,
    the_iommus_are_found,
};

static bool machine_passes(const char *name)
{
    int status;

    fflush(stdout);

    pid_t child = fork();

    if (child == 0) {
        CHECK_EQ(chdir(name), 0);

        /* The tables do not tell which aliases the 8259s have, so they get all. */
        devices.pic_ignored_lines = 0x1e;
        machine.command_line = "loglvl=all";
        machine_boot(1);
        guest_start(0, 1);
        for (size_t i = 0; i < ARRAY_SIZE(checks); i++)
            checks[i]();
        fflush(stdout);
        _exit(EXIT_SUCCESS);
    }
    return waitpid(child, &status, 0) == child && status == 0;
}

static void check_collection(const char *folder)
{
    struct dirent **machines;
    int count = chdir(folder) ? 0 : scandir(".", &machines, is_listed, alphasort), failed = 0;

    if (count <= 0)
        test_fail(__FILE__, __LINE__, "%s is not a folder of machines", folder);
    for (int i = 0; i < count; i++) {
        if (!machine_passes(machines[i]->d_name)) {
            printf("    on %s\n", machines[i]->d_name);
            failed++;
        }
    }
    printf("%d of %d machines pass\n", count - failed, count);
    CHECK_EQ(failed, 0);
}

/* Each has one trait that real machines have, and that a hypervisor can get wrong. */
static const struct made_up_machine {
    const char *name;
    uint32_t smi_command, pm2_control, flags, ecam;
} made_up_machines[] = {
    { "smi-command-port-where-others-have-an-alias", .smi_command = 0xb0 },
    { "pm2-control-where-others-have-an-alias", .pm2_control = 0xb4 },
    { "reduced-hardware-with-a-pm1-address", .flags = REDUCED_HARDWARE },
    { "configuration-space-that-runs-over-the-apics", .ecam = 0xf8000000 },
};

static void save_table(const char *signature, uint8_t *table, size_t size)
{
    finish_table(table, signature, size);
    CHECK_EQ(write(creat(signature, 0600), table, size), size);
}

static void save_machine(const struct made_up_machine *traits)
{
    uint8_t fadt[268] = { [46] = 9, [89] = 2, 1, 4, [244] = ACPI_SPACE_PORT, 8 };
    uint8_t madt[64] = { [44] = 0, 8, [48] = 1, [52] = 1, 12 };
    uint8_t mcfg[60] = { [55] = 255 };

    put(fadt, 48, 4, traits->smi_command);
    put(fadt, 64, 4, 0x604);
    put(fadt, 72, 4, traits->pm2_control);
    put(fadt, 76, 4, PM_TIMER_PORT);
    put(fadt, 112, 4, traits->flags);
    put(fadt, 248, 8, 0x605);
    put(madt, 56, 4, IOAPIC_ADDRESS);
    put(mcfg, 44, 8, traits->ecam ? traits->ecam : 0xe0000000);

    CHECK(!mkdir(traits->name, 0700) && !chdir(traits->name));
    save_table("FACP", fadt, sizeof(fadt));
    save_table("APIC", madt, sizeof(madt));
    save_table("MCFG", mcfg, sizeof(mcfg));
    CHECK_EQ(chdir(".."), 0);
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int kind UNUSED,
                        struct FTW *place UNUSED)
{
    return remove(path);
}

TEST(every_machine_boots_and_leaves_dom0_what_it_needs)
{
    const char *given = getenv("ACPI_TABLES");
    char folder[] = "/tmp/acpi-machines-XXXXXX";

    if (given) {
        check_collection(given);
        return;
    }
    CHECK(mkdtemp(folder) && !chdir(folder));
    for (size_t i = 0; i < ARRAY_SIZE(made_up_machines); i++)
        save_machine(&made_up_machines[i]);
    check_collection(folder);
    CHECK_EQ(nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}
