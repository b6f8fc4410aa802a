/*
 * Reads `com1=` and `com2=`: fields by position, then fields by name. Each field stands alone. A
 * bad one keeps its default, since the complaint about it may have no other way out than this port.
 */
#include "drivers/console/uart_settings.h"
#include "common/console/console.h"
#include "lib/options.h"
#include "lib/string.h"

#define MAX_REGISTER_SHIFT 8

#define PC_PORT(port, line)                                                                        \
    { .data_bits = 8,                                                                              \
      .stop_bits = 1,                                                                              \
      .address = (port),                                                                           \
      .register_width = 1,                                                                         \
      .irq = (line),                                                                               \
      .function = UART_NO_FUNCTION,                                                                \
      .bridge = UART_NO_FUNCTION }

struct uart_settings uart_settings[UART_PORTS] = { PC_PORT(0x3f8, 4), PC_PORT(0x2f8, 3) };

static bool parse_between(const char *text, unsigned long least, unsigned long most,
                          unsigned long *result)
{
    unsigned long value;

    if (!parse_number(text, &value) || value < least || value > most)
        return false;
    *result = value;
    return true;
}

static bool parse_base_baud(const char *text, struct uart_settings *settings)
{
    return parse_between(text, 1, UINT32_MAX, &settings->base_baud);
}

static bool parse_speed(const char *text, struct uart_settings *settings)
{
    unsigned long baud = 0;
    const char *rest = string_after(text, "auto");

    if (!rest)
        rest = scan_number(text, &baud);
    if (!rest || (*rest && (*rest != '/' || !parse_base_baud(rest + 1, settings))))
        return false;
    settings->baud = baud;
    return true;
}

static bool parse_data_bits(const char *text, struct uart_settings *settings)
{
    return parse_between(text, 5, 8, &settings->data_bits);
}

static bool parse_stop_bits(const char *text, struct uart_settings *settings)
{
    return parse_between(text, 1, 2, &settings->stop_bits);
}

/* Only the first letter counts. */
static bool parse_parity(const char *text, struct uart_settings *settings)
{
    static const char letters[] = "nNoOeEmMsS";
    const char letter[] = { text[0], '\0' };
    size_t index = string_span_until(letters, letter);

    if (!letters[index])
        return false;
    settings->parity = index / 2;
    return true;
}

/* Data bits, parity and stop bits, as in 8n1. */
static bool parse_framing(const char *text, struct uart_settings *settings)
{
    struct uart_settings changed = *settings;
    const char data_bits[] = { text[0], '\0' };

    if (!parse_data_bits(data_bits, &changed) || !parse_parity(text + 1, &changed) ||
        !parse_stop_bits(text + 2, &changed))
        return false;
    *settings = changed;
    return true;
}

static bool parse_device(const char *text, struct uart_settings *settings)
{
    if (!strcmp(text, "pci"))
        settings->search = UART_ON_PCI_CARD;
    else if (!strcmp(text, "amt"))
        settings->search = UART_ON_PCI_CARD_OR_AMT;
    else
        return false;
    return true;
}

static bool parse_address(const char *text, struct uart_settings *settings)
{
    unsigned long address;

    if (!parse_between(text, 1, UINT64_MAX, &address) ||
        (address < UART_FIRST_MEMORY_ADDRESS &&
         address + UART_REGISTERS > UART_FIRST_MEMORY_ADDRESS))
        return false;
    settings->address = address;
    settings->search = UART_AT_ADDRESS;
    return true;
}

static bool parse_place(const char *text, struct uart_settings *settings)
{
    return parse_device(text, settings) || parse_address(text, settings);
}

/* The default interrupt is no better a guess than a bad one, so that leaves the port polled. */
static bool parse_irq(const char *text, struct uart_settings *settings)
{
    settings->irq = 0;
    return !strcmp(text, "msi") || parse_number(text, &settings->irq);
}

/* As in 03:00.1, or with segment 0 in front. */
static bool parse_pci_place(const char *text, int *result)
{
    const char *without_segment = string_after(text, "0000:");
    unsigned long bus, device, function;

    text = scan_hexadecimal(without_segment ? without_segment : text, &bus);
    if (!text || *text != ':')
        return false;
    text = scan_hexadecimal(text + 1, &device);
    if (!text || *text != '.' || !parse_between(text + 1, 0, 7, &function) || bus > 0xff ||
        device > 0x1f)
        return false;
    *result = (int)(bus << 8 | device << 3 | function);
    return true;
}

static bool parse_function(const char *text, struct uart_settings *settings)
{
    return parse_pci_place(text, &settings->function);
}

static bool parse_bridge(const char *text, struct uart_settings *settings)
{
    return parse_pci_place(text, &settings->bridge);
}

static bool parse_register_shift(const char *text, struct uart_settings *settings)
{
    return parse_between(text, 0, MAX_REGISTER_SHIFT, &settings->register_shift);
}

static bool parse_register_width(const char *text, struct uart_settings *settings)
{
    unsigned long width;

    if (!parse_number(text, &width) || (width != 1 && width != 4))
        return false;
    settings->register_width = width;
    return true;
}

typedef bool field_parser(const char *text, struct uart_settings *settings);

static field_parser *const fields_by_position[] = {
    parse_speed, parse_framing, parse_place, parse_irq, parse_function, parse_bridge,
};

static const struct {
    const char *prefix;
    field_parser *parse;
} fields_by_name[] = {
    { "baud=", parse_speed },
    { "bridge=", parse_bridge },
    { "clock-hz=", parse_base_baud }, /* a sixteenth of the clock, whatever the name says */
    { "data-bits=", parse_data_bits },
    { "dev=", parse_device },
    { "io-base=", parse_address },
    { "irq=", parse_irq },
    { "parity=", parse_parity },
    { "port=", parse_function },
    { "reg-shift=", parse_register_shift },
    { "reg-width=", parse_register_width },
    { "stop-bits=", parse_stop_bits },
};

struct field_reader {
    unsigned int port, position;
};

static bool parse_field(const char *field, unsigned int position, struct uart_settings *settings)
{
    for (size_t i = 0; i < ARRAY_SIZE(fields_by_name); i++) {
        const char *value = string_after(field, fields_by_name[i].prefix);

        if (value)
            return fields_by_name[i].parse(value, settings);
    }
    return !field[string_span_until(field, "=")] && position < ARRAY_SIZE(fields_by_position) &&
           fields_by_position[position](field, settings);
}

static bool read_field(const char *field, void *context)
{
    struct field_reader *reader = context;
    unsigned int position = reader->position++;

    if (!*field || parse_field(field, position, &uart_settings[reader->port]))
        return true;
    printk("com%u: \"%s\" is not understood, and is left out", reader->port + 1, field);
    return false;
}

static bool parse_port(const char *value, unsigned int port)
{
    struct field_reader reader = { .port = port };

    uart_settings[port].is_given = true;
    return parse_list(value, read_field, &reader);
}

static bool parse_com1(const char *value)
{
    return parse_port(value, 0);
}
BOOT_OPTION("com1", parse_com1);

static bool parse_com2(const char *value)
{
    return parse_port(value, 1);
}
BOOT_OPTION("com2", parse_com2);
