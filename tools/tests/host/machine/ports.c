/* Port I/O, with the UART, the 8259s and the PCI function behind it. */
#include "arch/x86/hw/firmware/port_access.h"
#include "drivers/pci/pci.h"
#include "machine/parts.h"

#include <string.h>

enum uart_register {
    DATA,
    INTERRUPT_ID = 2,
    LINE_CONTROL,
    LINE_STATUS = 5,
    UART_REGISTERS = 8
};

#define LINE_DIVISOR_ACCESS 0x80
#define STATUS_RECEIVED     0x01
#define STATUS_ALL_SENT     0x60
#define ID_IDLE_WITH_FIFO   0xc1

#define KEYBOARD_COMMAND 0x64
#define KEYBOARD_RESET   0xfe

#define PIC_PRIMARY_MASK   0x21
#define PIC_SECONDARY_MASK 0xa1

#define MSIX_OFFSET 0x60

struct fake_devices devices = {
    .uart = { .port = UART_PORT, .input = "" },

    /* 2024-02-29 23:59:59, in BCD and with 24 hours. */
    .cmos = { 0x59, 0, 0x59, 0, 0x23, 0, 0, 0x29, 0x02, 0x24, 0, 0x02 },

    .pci_config = {
        [1] = 0x100000 | PCI_COMMAND_MEMORY, /* it has capabilities */
        [4] = PCI_BAR_ADDRESS,
        [0x34 / 4] = PCI_MSI_OFFSET,
        [PCI_MSI_OFFSET / 4] = 0x0180 << 16 | MSIX_OFFSET << 8 | PCI_CAPABILITY_MSI,
        [MSIX_OFFSET / 4] = (PCI_MSIX_ENTRIES - 1) << 16 | PCI_CAPABILITY_MSIX,
        [MSIX_OFFSET / 4 + 1] = PAGE_SIZE,
    },
};

static uint32_t pci_address;

static bool is_uart(uint16_t port)
{
    return devices.uart.port && (uint16_t)(port - devices.uart.port) < UART_REGISTERS;
}

static bool is_divisor(const struct fake_uart *uart, unsigned int index)
{
    return index < sizeof(uart->divisor) && (uart->registers[LINE_CONTROL] & LINE_DIVISOR_ACCESS);
}

static uint8_t read_uart(struct fake_uart *uart, unsigned int index)
{
    if (is_divisor(uart, index))
        return uart->divisor[index];
    if (index == DATA)
        return *uart->input ? *uart->input++ : 0;
    if (index == LINE_STATUS)
        return (uart->stalled ? 0 : STATUS_ALL_SENT) | (*uart->input ? STATUS_RECEIVED : 0);
    return index == INTERRUPT_ID ? ID_IDLE_WITH_FIFO : uart->registers[index];
}

static void write_uart(struct fake_uart *uart, unsigned int index, uint8_t value)
{
    if (is_divisor(uart, index))
        uart->divisor[index] = value;
    else if (index == DATA)
        uart->output[uart->sent++ % (sizeof(uart->output) - 1)] = (char)value;
    else
        uart->registers[index] = value;
}

static bool is_pci_data(uint16_t port)
{
    return port / 4 == PCI_DATA_PORT / 4;
}

/* NULL if the address port names another function. */
static char *pci_config_at(uint16_t port)
{
    if ((pci_address & ~0xffU) != (PCI_ADDRESS_ENABLE | PCI_FUNCTION << 8))
        return NULL;
    return (char *)devices.pci_config + (pci_address & 0xfc) + port % 4;
}

/* NULL for any other port. */
static uint8_t *pic_mask_at(uint16_t port)
{
    port &= ~devices.pic_ignored_lines;
    if (port != PIC_PRIMARY_MASK && port != PIC_SECONDARY_MASK)
        return NULL;
    return &devices.pic_masks[port == PIC_SECONDARY_MASK];
}

static void take_bus_time(void)
{
    __atomic_add_fetch(&machine.now, machine.bus_time, __ATOMIC_RELAXED);
}

uint32_t hw_in(uint16_t port, unsigned int bytes)
{
    uint32_t value = BIT(8 * bytes) - 1;

    take_bus_time();
    if (is_pci_data(port)) {
        if (pci_config_at(port))
            memcpy(&value, pci_config_at(port), bytes);
        return value;
    }
    devices.port_reads++;
    devices.last_port = port;
    if (is_uart(port))
        return read_uart(&devices.uart, port - devices.uart.port);
    if (pic_mask_at(port))
        return *pic_mask_at(port);
    clocks_read_port(port, &value);
    return value;
}

void hw_out(uint16_t port, unsigned int bytes, uint32_t value)
{
    take_bus_time();
    if (port == PCI_ADDRESS_PORT && bytes == 4) {
        pci_address = value;
        return;
    }
    if (is_pci_data(port)) {
        if (pci_config_at(port))
            memcpy(pci_config_at(port), &value, bytes);
        return;
    }
    devices.port_writes++;
    devices.last_port = port;
    devices.last_written = value;
    if (port == KEYBOARD_COMMAND && value == KEYBOARD_RESET)
        machine_stop("the machine was reset");
    if (is_uart(port))
        write_uart(&devices.uart, port - devices.uart.port, value);
    else if (pic_mask_at(port))
        *pic_mask_at(port) = value;
    else
        clocks_write_port(port, value);
}

void hw_port_access(struct port_instruction instruction, struct port_registers *registers)
{
    uint16_t port = instruction.has_immediate ? instruction.immediate : registers->general.rdx;
    unsigned long *rax = &registers->general.rax, mask = BIT(8 * instruction.bytes) - 1;

    if (instruction.is_out)
        hw_out(port, instruction.bytes, *rax & mask);
    else
        *rax = (instruction.bytes == 4 ? 0 : *rax & ~mask) | hw_in(port, instruction.bytes);
}
