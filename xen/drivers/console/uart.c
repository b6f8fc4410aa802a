/*
 * The 16550 serial port. Only transmit(), which runs with the console locked, writes to a port that
 * is in use. It turns the port's interrupts off and on again, so a cause that is still pending
 * makes a new edge, and no handler has to loop until the port is quiet.
 */
#include "drivers/console/uart.h"
#include "arch/x86/hw/hw.h"
#include "common/console/console.h"
#include "common/console/device.h"
#include "common/port/time.h"
#include "common/timer.h"
#include "lib/options.h"
#include "lib/string.h"

enum uart_register {
    DATA,
    INTERRUPT_ENABLE,
    FIFO_CONTROL,
    LINE_CONTROL,
    MODEM_CONTROL,
    LINE_STATUS,
    MODEM_STATUS,
    SCRATCH,
    UART_REGISTERS,

    INTERRUPT_ID = FIFO_CONTROL, /* when read */
    DIVISOR_LOW = DATA,          /* under LINE_DIVISOR_ACCESS */
    DIVISOR_HIGH = INTERRUPT_ENABLE
};

#define ENABLE_RECEIVED     0x01
#define ENABLE_ROOM         0x02
#define FIFO_ON_AND_CLEARED 0x87 /* interrupts at 8 received bytes, or after a pause */
#define ID_HAS_FIFO         0xc0
#define LINE_8N1            0x03
#define LINE_TWO_STOP_BITS  0x04
#define LINE_DIVISOR_ACCESS 0x80
#define MODEM_READY         0x0b /* DTR, RTS, and OUT2, which connects the interrupt line */
#define STATUS_RECEIVED     0x01
#define STATUS_ROOM         0x20
#define STATUS_ALL_SENT     0x40

#define FIFO_SIZE    16
#define BURST_SIZE   64 /* bytes moved in one go, however fast a virtual port is */
#define PC_BASE_BAUD 115200
#define ISA_IRQS     16
#define POLL_BUSY    MILLISECONDS(1)
#define POLL_IDLE    MILLISECONDS(10)

struct uart_settings {
    unsigned long divisor; /* 0 keeps the firmware's */
    unsigned long port, irq;
    uint8_t line_control;
};

static struct uart_settings com[] = {
    { .port = 0x3f8, .irq = 4, .line_control = LINE_8N1 },
    { .port = 0x2f8, .irq = 3, .line_control = LINE_8N1 },
};

static const struct uart_settings *uart; /* NULL if there is no port */
static unsigned int fifo_size;
static bool interrupt_is_routed, interrupt_is_on;
static bool is_behind;
static struct timer poll_timer;

static bool parse_speed(const char *field, struct uart_settings *settings)
{
    unsigned long baud = 0, base = PC_BASE_BAUD;
    const char *rest = string_after(field, "auto");

    if (!rest)
        rest = scan_number(field, &baud);
    if (!rest || (*rest && (*rest != '/' || !parse_number(rest + 1, &base))))
        return false;

    settings->divisor = baud ? base / baud : 0;
    return !baud || (settings->divisor && settings->divisor <= UINT16_MAX);
}

/* Data bits, parity and stop bits, as in 8n1. */
static bool parse_framing(const char *field, struct uart_settings *settings)
{
    static const uint8_t parity_bits[] = { 0x00, 0x08, 0x18, 0x28, 0x38 };

    if (strlen(field) != 3 || field[0] < '5' || field[0] > '8' ||
        (field[2] != '1' && field[2] != '2'))
        return false;

    const char letter[] = { field[1], '\0' };
    size_t parity = string_span_until("noemsNOEMS", letter);

    settings->line_control = (field[0] - '5') | parity_bits[parity % ARRAY_SIZE(parity_bits)] |
                             (field[2] == '2' ? LINE_TWO_STOP_BITS : 0);
    return parity < 2 * ARRAY_SIZE(parity_bits);
}

struct field_reader {
    struct uart_settings settings;
    unsigned int fields_read;
};

static bool parse_field(const char *field, void *context)
{
    struct field_reader *reader = context;
    struct uart_settings *settings = &reader->settings;
    unsigned int index = reader->fields_read++;

    if (!*field)
        return true;

    switch (index) {
    case 0:
        return parse_speed(field, settings);
    case 1:
        return parse_framing(field, settings);
    case 2:
        return parse_number(field, &settings->port) && settings->port &&
               settings->port <= UINT16_MAX + 1 - UART_REGISTERS;
    case 3:
        return parse_number(field, &settings->irq) && settings->irq < ISA_IRQS;
    default:
        return false;
    }
}

static bool parse_settings(const char *value, struct uart_settings *settings)
{
    struct field_reader reader = { .settings = *settings };

    if (!parse_list(value, parse_field, &reader))
        return false;
    *settings = reader.settings;
    return true;
}

static bool parse_com1(const char *value)
{
    return parse_settings(value, &com[0]);
}
BOOT_OPTION("com1", parse_com1);

static bool parse_com2(const char *value)
{
    return parse_settings(value, &com[1]);
}
BOOT_OPTION("com2", parse_com2);

static uint8_t read_register(enum uart_register which)
{
    return hw_in(uart->port + which, 1);
}

static void write_register(enum uart_register which, uint8_t value)
{
    hw_out(uart->port + which, 1, value);
}

static bool transmit(void)
{
    if (interrupt_is_on)
        write_register(INTERRUPT_ENABLE, 0);

    for (unsigned int sent = 0; sent < BURST_SIZE; sent += fifo_size) {
        if (!console_has_backlog() || !(read_register(LINE_STATUS) & STATUS_ROOM))
            break;
        for (unsigned int i = 0; i < fifo_size && console_has_backlog(); i++)
            write_register(DATA, console_take_byte());
    }

    bool behind = console_has_backlog();

    WRITE_ONCE(is_behind, behind);
    if (interrupt_is_on)
        write_register(INTERRUPT_ENABLE, ENABLE_RECEIVED | (behind ? ENABLE_ROOM : 0));
    return !behind && read_register(LINE_STATUS) & STATUS_ALL_SENT;
}

void uart_interrupt(void)
{
    char bytes[BURST_SIZE];
    size_t count = 0;

    if (!uart)
        return;
    while (count < sizeof(bytes) && read_register(LINE_STATUS) & STATUS_RECEIVED)
        bytes[count++] = (char)read_register(DATA);

    console_serial_received(bytes, count);
    console_serial_ready();
}

static void poll(struct timer *timer)
{
    uart_interrupt();
    timer_set(timer, arch_now() + (READ_ONCE(is_behind) ? POLL_BUSY : POLL_IDLE));
}

static void start(void)
{
    if (interrupt_is_routed) {
        interrupt_is_on = true;
        console_serial_ready();
    } else {
        timer_init(&poll_timer, poll);
        timer_set(&poll_timer, arch_now());
    }
}

static bool is_present(void)
{
    write_register(SCRATCH, 0x5a);
    return read_register(SCRATCH) == 0x5a && read_register(LINE_STATUS) != 0xff;
}

static void configure(void)
{
    unsigned long divisor = uart->divisor;

    write_register(LINE_CONTROL, uart->line_control | LINE_DIVISOR_ACCESS);
    if (!divisor)
        divisor = read_register(DIVISOR_LOW) | read_register(DIVISOR_HIGH) << 8;
    divisor = MAX(divisor, 1);
    write_register(DIVISOR_LOW, divisor);
    write_register(DIVISOR_HIGH, divisor >> 8);
    write_register(LINE_CONTROL, uart->line_control);

    write_register(INTERRUPT_ENABLE, 0);
    write_register(MODEM_CONTROL, MODEM_READY);
    write_register(FIFO_CONTROL, FIFO_ON_AND_CLEARED);
    fifo_size = (read_register(INTERRUPT_ID) & ID_HAS_FIFO) == ID_HAS_FIFO ? FIFO_SIZE : 1;
}

void uart_init(void)
{
    static const struct serial_line line = { .transmit = transmit, .start = start };

    for (unsigned int i = 0; i < ARRAY_SIZE(com); i++) {
        if (!console_is_chosen(CONSOLE_COM1 + i))
            continue;
        if (uart) {
            printk("com%u is not used: the console has one serial port", i + 1);
            continue;
        }

        uart = &com[i];
        if (is_present()) {
            configure();
            console_attach_serial(&line);
        } else {
            printk("com%u is not used: there is no serial port at %#lx", i + 1, uart->port);
            uart = NULL;
        }
    }
}

int uart_irq(void)
{
    return uart && uart->irq ? (int)uart->irq : -1;
}

void uart_use_interrupt(void)
{
    interrupt_is_routed = true;
}

bool uart_owns_port(uint16_t port)
{
    return uart && port >= uart->port && port < uart->port + UART_REGISTERS;
}
