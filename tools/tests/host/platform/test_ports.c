/* Which ports dom0 reaches, and what it takes there and back. */
#include "arch/x86/hw/firmware/port_access.h"
#include "arch/x86/platform/platform.h"
#include "arch/x86/platform/ports.h"
#include "arch/x86/pv/emulate/port_io.h"
#include "drivers/pci/pci.h"
#include "machine/devices.h"
#include "machine/guest.h"
#include "test.h"

#include <stdio.h>
#include <string.h>

#define INTEL_CHIPSET 0x1c

/* The ports below 0x100 that dom0 does not reach. */
static const char *withheld_ports(void)
{
    static char list[1024];

    machine_boot(1);
    guest_start(0, 1);
    CHECK(devices.pic_masks[0] == 0xff && devices.pic_masks[1] == 0xff);
    for (unsigned int port = 0; port < 0x100; port++) {
        unsigned int before = devices.port_writes;

        platform_port_write(dom0, port, 1, 0);
        if (devices.port_writes == before)
            sprintf(list + strlen(list), "%x ", port);
    }
    return list;
}

TEST(a_chipset_without_aliases_loses_only_the_8259s_own_ports)
{
    CHECK_STR(withheld_ports(), "20 21 a0 a1 ");
}

TEST(only_the_aliases_that_answer_are_withheld)
{
    devices.pic_ignored_lines = 0x04;
    CHECK_STR(withheld_ports(), "20 21 24 25 a0 a1 a4 a5 ");
}

TEST(intels_aliases_leave_its_smi_command_port_open)
{
    devices.pic_ignored_lines = INTEL_CHIPSET;
    CHECK_STR(withheld_ports(), "20 21 24 25 28 29 2c 2d 30 31 34 35 38 39 3c 3d "
                                "a0 a1 a4 a5 a8 a9 ac ad b0 b1 b4 b5 b8 b9 bc bd ");
}

TEST(the_search_for_aliases_can_be_turned_off)
{
    devices.pic_ignored_lines = INTEL_CHIPSET;
    machine.command_line = "probe-port-aliases=no";
    CHECK_STR(withheld_ports(), "20 21 a0 a1 ");
}

TEST(of_the_pci_address_only_the_whole_register_is_virtual)
{
    machine_boot(1);
    guest_start(0, 1);
    CHECK(!platform_port_is_direct(dom0, PCI_ADDRESS_PORT, 4));
    CHECK(!platform_port_is_direct(dom0, PCI_DATA_PORT - 1, 2));
    CHECK(platform_port_is_direct(dom0, PCI_DATA_PORT - 1, 1));
}

static void start_dom0(const char *command_line)
{
    machine.command_line = command_line;
    machine_boot(1);
    guest_start(0, 1);
    devices.port_writes = 0;
}

TEST(an_access_that_straddles_a_withheld_port_reaches_the_others)
{
    start_dom0("dom0_ioports_disable=503");
    platform_port_write(dom0, 0xa0, 4, 0x44332211);
    CHECK(devices.port_writes == 1 && devices.last_port == 0xa2 && devices.last_written == 0x4433);
    CHECK_EQ(devices.pic_masks[1], 0xff);

    platform_port_write(dom0, 0x500, 4, 0x44332211);
    CHECK(devices.port_writes == 3 && devices.last_port == 0x502 && devices.last_written == 0x33);

    /* The ports do not wrap round. */
    platform_port_write(dom0, 0xffff, 4, 0x44332211);
    CHECK(devices.port_writes == 4 && devices.last_port == 0xffff && devices.last_written == 0x11);
}

TEST(a_read_that_straddles_the_pci_data_is_put_together)
{
    start_dom0("dom0_ioports_disable=cfd");
    devices.pci_config[2] = 0x44332211;
    platform_port_write(dom0, PCI_ADDRESS_PORT, 4, PCI_ADDRESS_ENABLE | PCI_FUNCTION << 8 | 8);
    CHECK_EQ(platform_port_read(dom0, PCI_DATA_PORT, 4), 0x4433ff11);
    CHECK_EQ(platform_port_read(dom0, PCI_DATA_PORT - 1, 2), 0x11ff);
    CHECK_EQ(platform_port_read(dom0, PCI_DATA_PORT + 2, 4), 0xffff4433);
    CHECK_EQ(platform_port_read(guest_start(1, 1), PCI_DATA_PORT, 4), UINT32_MAX);
}

TEST(no_piece_of_a_pci_address_reaches_the_reset_register)
{
    start_dom0("dom0_ioports_disable=cfb");
    platform_port_write(dom0, PCI_ADDRESS_PORT, 4, 0x80000600);
    CHECK_EQ(devices.port_writes, 0);
}

static unsigned int handler_runs;

WRAP(void, hw_port_access, struct port_instruction instruction, struct port_registers *registers)
{
    CHECK(instruction.is_out && instruction.has_immediate && instruction.immediate == 0xb2);
    registers->general.rbx = registers->general.rdx + registers->general.r15;
    registers->flags |= FLAG_CF;
    handler_runs++;
}

static const struct cpu_regs *call_smm(domid_t id)
{
    const struct instruction out = {
        .operation = OP_OUT, .operand_bytes = 1, .has_immediate = true, .immediate = 0xb2
    };

    machine_boot(1);

    struct vcpu *v = guest_start(id, 1)->vcpus[0];

    v->pv->iopl = 1;
    v->pv->regs.rdx = 40;
    v->pv->regs.r15 = 2;
    CHECK_EQ(emulate_port_io(v, &out, 64), OUTCOME_DONE);
    return &v->pv->regs;
}

TEST(an_smm_handler_gets_dom0s_registers_and_answers_in_them)
{
    const struct cpu_regs *regs = call_smm(0);

    CHECK(regs->rbx == 42 && regs->rflags & FLAG_CF);
}

TEST(a_guest_calls_no_smm_handler)
{
    CHECK_EQ(call_smm(1)->rbx, 0);
    CHECK_EQ(handler_runs, 0);
}
