/* Which serial port the hypervisor takes, and the spellings of `com1=` and `com2=`. */
#include "arch/x86/platform/platform.h"
#include "common/console/console.h"
#include "common/mem/device_memory.h"
#include "drivers/console/uart.h"
#include "drivers/pci/pci.h"
#include "machine/devices.h"
#include "machine/guest.h"
#include "test.h"

#include <string.h>

#define INTERRUPT_ENABLE 1
#define LINE_CONTROL     3
#define LINE_STATUS      5

#define ID      0
#define COMMAND 1
#define CLASS   2
#define BAR0    4

static struct fake_uart *const chip = &devices.uart;
static struct vcpu *host;

static void boot(const char *line)
{
    machine.command_line = line;
    machine.has_ioapic = machine.shares_test_memory = true;
    machine_boot(1);
    host = guest_start(0, 1)->vcpus[0];
    console_give_to_dom0();
}

/* The fake function is at 01:03.0. The firmware has left it off. */
static void plug_in_card(uint32_t id, uint32_t bar)
{
    devices.pci_config[ID] = id;
    devices.pci_config[COMMAND] = 0;
    devices.pci_config[CLASS] = 0x07000200;
    devices.pci_config[BAR0] = bar;
}

static bool is_shown(const char *words)
{
    return strstr(chip->output, words);
}

static long type_and_read(const char *input)
{
    char text[8];

    chip->input = input;
    machine_run(MILLISECONDS(10));
    return HYPERCALL(host, console_io, CONSOLEIO_read, sizeof(text), (unsigned long)text);
}

TEST(the_first_port_is_dom0s_by_default)
{
    boot("");
    CHECK(!chip->sent && !chip->registers[LINE_CONTROL] && ioapic_pin(UART_IRQ).masked);
    platform_port_write(host->domain, UART_PORT, 1, 'x');
    CHECK_STR(chip->output, "x");
}

TEST(console_alone_takes_the_port)
{
    boot("console=vga,com1");
    CHECK(is_shown("Serial input to DOM0") && uart_owns_port(UART_PORT));
}

TEST(com1_alone_takes_the_port)
{
    boot("com1=115200");
    CHECK(is_shown("Serial input to DOM0") && uart_owns_port(UART_PORT));
}

TEST(a_console_that_is_lacking_or_shared_does_not_cost_the_port)
{
    boot("console=dbgp,com1H");
    CHECK(is_shown("\"console=dbgp\" is not honoured") && !is_shown("bad value"));
}

TEST(fields_may_have_names)
{
    chip->port = 0x2e8;
    boot("com1=9600,baud=38400,clock-hz=460800,data-bits=7,parity=e,stop-bits=2,io-base=0x2e8,"
         "irq=3,reg-width=4,reg-shift=2");
    CHECK(chip->divisor[0] == 12 && chip->registers[LINE_CONTROL] == 0x1e && uart_irq() == 3);
    CHECK(chip->sent && !is_shown("bad value"));
}

TEST(a_bad_field_is_named_and_the_others_apply)
{
    chip->port = 0x2e8;
    boot("com1=9600,8x1,0x2e8,four,colour=red");
    CHECK(chip->divisor[0] == 12 && chip->registers[LINE_CONTROL] == 0x03);
    CHECK(is_shown("com1: \"8x1\" is not understood") && is_shown("\"colour=red\" is not"));
    CHECK_EQ(type_and_read("ab"), 2);
}

TEST(a_speed_out_of_reach_keeps_the_firmwares)
{
    chip->divisor[0] = 3;
    boot("com1=230400");
    CHECK(chip->divisor[0] == 3 && is_shown("com1 keeps its speed"));
}

TEST(a_named_pci_port_is_turned_on_polled_and_kept_from_dom0)
{
    plug_in_card(0x00021b36, 0xd001);
    chip->port = 0xc010;
    boot("com1=9600,8n1,0xc010,16,1:3.0");
    CHECK(is_shown("com1 is at 0xc010 on PCI 01:03.0") && !is_shown("bad value"));
    CHECK_EQ(type_and_read("ab"), 2);

    for (unsigned int word = COMMAND; word <= BAR0; word++) {
        platform_port_write(host->domain, PCI_ADDRESS_PORT, 4,
                            PCI_ADDRESS_ENABLE | PCI_FUNCTION << 8 | 4 * word);
        platform_port_write(host->domain, PCI_DATA_PORT, 4, 0);
    }
    CHECK(devices.pci_config[COMMAND] == 1 && devices.pci_config[BAR0] == 0xc011);
}

TEST(a_named_function_of_another_kind_is_left_alone)
{
    boot("com1=9600,8n1,0x3f8,4,1:3.0");
    CHECK(is_shown("is no serial port") && !uart_owns_function(PCI_FUNCTION));
    CHECK_EQ(devices.pci_config[BAR0], PCI_BAR_ADDRESS);
}

TEST(pci_finds_the_second_port_of_a_card_and_knows_its_clock)
{
    plug_in_card(0x795212d8, 0xd001);
    chip->port = 0xd008;
    boot("console=com2 com2=115200,8n1,pci,msi");
    CHECK(is_shown("com2 is at 0xd008") && chip->divisor[0] == 8);
    CHECK_EQ(devices.pci_config[BAR0], 0xd001);
}

TEST(pci_passes_over_amt)
{
    plug_in_card(0x1c3d8086, 0xf0e1);
    boot("com1=115200,8n1,pci");
    CHECK(is_shown("com1 is not found on PCI: trying 0x3f8"));
}

TEST(amt_is_found_on_request)
{
    plug_in_card(0x1c3d8086, 0xf0e1);
    chip->port = 0xf0e0;
    boot("com1=115200,dev=amt");
    CHECK(is_shown("com1 is at 0xf0e0"));
}

TEST(a_port_in_memory_has_spaced_registers_and_is_kept_from_dom0)
{
    uint32_t registers[8] = { [LINE_CONTROL] = UINT32_MAX, [LINE_STATUS] = 0x60 };
    paddr_t start;
    size_t size;

    machine.command_line = "com1=115200,7e1,0xfe032000,0,reg-shift=2,reg-width=4";
    machine_boot(1);
    CHECK(uart_find_memory(&start, &size) && start == 0xfe032000 && size == sizeof(registers));
    uart_init_in_memory(registers);
    CHECK(registers[0] == '\n' && registers[LINE_CONTROL] == 0x1a && !chip->sent);
    CHECK_EQ(iomem_access_of(paddr_to_mfn(start)), IOMEM_DENIED);
}

TEST(a_card_in_memory_is_found_by_its_bar)
{
    paddr_t start;
    size_t size;

    plug_in_card(0xc1581415, PCI_BAR_ADDRESS);
    machine.command_line = "com1=115200,8n1,pci";
    machine_boot(1);
    CHECK(uart_find_memory(&start, &size) && start == PCI_BAR_ADDRESS + 0x1000);
    CHECK_EQ(devices.pci_config[COMMAND], PCI_COMMAND_MEMORY);
}

TEST(a_wrong_irq_goes_back_to_dom0_and_the_port_is_polled)
{
    boot("com1=115200,8n1,0x3f8,3");
    CHECK(!ioapic_pin(3).masked);
    machine_run(MILLISECONDS(200));
    CHECK(is_shown("com1 is polled: it does not raise IRQ 3") && ioapic_pin(3).masked);
    CHECK_EQ(chip->registers[INTERRUPT_ENABLE], 0);
    CHECK_EQ(type_and_read("ab"), 2);
}

TEST(an_irq_beyond_isa_is_not_taken)
{
    boot("com1=115200,8n1,0x3f8,16");
    CHECK(is_shown("com1 is polled: IRQ 16") && ioapic_pin(16).masked);
    CHECK_EQ(type_and_read("ab"), 2);
}

TEST(the_right_irq_ends_the_polling)
{
    boot("com1=115200");
    CHECK_EQ(chip->registers[INTERRUPT_ENABLE], 3);
    ioapic_raise(UART_IRQ);
    machine_run(MILLISECONDS(200));
    CHECK(!is_shown("polled") && chip->registers[INTERRUPT_ENABLE] == 1);
    CHECK_EQ(type_and_read("ab"), 0);
}

TEST(conswitch_chooses_the_letter_and_where_input_starts)
{
    boot("com1=,,,0 conswitch=bx");
    CHECK(is_shown("Serial input to Xenolith (h for help; Ctrl-B"));
    CHECK_EQ(type_and_read("\2\2\2\1\1\1"), 3);
}
