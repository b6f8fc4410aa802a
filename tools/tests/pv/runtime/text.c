/* Strings and output.  A domU that has no console prints into its mailbox. */
#include "runtime.h"

struct line {
    char text[256];
    size_t length;
};

void *memset(void *to, int byte, size_t length)
{
    void *cursor = to;
    size_t words = length / 8, bytes = length % 8;
    uint64_t pattern = 0x0101010101010101UL * (uint8_t)byte;

    asm volatile("rep stosq" : "+D"(cursor), "+c"(words) : "a"(pattern) : "memory");
    asm volatile("rep stosb" : "+D"(cursor), "+c"(bytes) : "a"(pattern) : "memory");
    return to;
}

void *memcpy(void *to, const void *from, size_t length)
{
    void *cursor = to;
    size_t words = length / 8, bytes = length % 8;

    asm volatile("rep movsq" : "+D"(cursor), "+S"(from), "+c"(words) : : "memory");
    asm volatile("rep movsb" : "+D"(cursor), "+S"(from), "+c"(bytes) : : "memory");
    return to;
}

int memcmp(const void *left, const void *right, size_t length)
{
    const uint8_t *a = left, *b = right;

    for (size_t i = 0; i < length; i++)
        if (a[i] != b[i])
            return a[i] - b[i];
    return 0;
}

size_t strlen(const char *text)
{
    size_t length = 0;

    while (text[length])
        length++;
    return length;
}

bool contains(const char *text, const char *part, size_t part_length)
{
    for (size_t left = strlen(text); left >= part_length; left--, text++)
        if (!memcmp(text, part, part_length))
            return true;
    return false;
}

static void put_char(struct line *line, char c)
{
    if (line->length < sizeof(line->text))
        line->text[line->length++] = c;
}

static void put_number(struct line *line, uint64_t value, unsigned int base)
{
    char digits[20];
    unsigned int count = 0;

    do {
        digits[count++] = "0123456789abcdef"[value % base];
        value /= base;
    } while (value);
    while (count)
        put_char(line, digits[--count]);
}

static void emit(const struct line *line)
{
    if (is_dom0()) {
        HYPERCALL(console_io, CONSOLEIO_write, line->length, line->text);
    } else if (is_started_by_xl()) {
        console_write(line->text, line->length);
    } else if (mailbox->log_length + line->length <= sizeof(mailbox->log)) {
        memcpy(mailbox->log + mailbox->log_length, line->text, line->length);
        mailbox->log_length += line->length;
    }
}

/* Knows %s, %d, %ld and %lx. */
void vprint(const char *format, va_list arguments)
{
    struct line line = { .length = 0 };

    for (; *format; format++) {
        if (*format != '%') {
            put_char(&line, *format);
        } else if (*++format == 's') {
            for (const char *text = va_arg(arguments, const char *); *text; text++)
                put_char(&line, *text);
        } else {
            bool is_long = *format == 'l';
            int64_t value = is_long ? va_arg(arguments, int64_t) : va_arg(arguments, int);

            format += is_long;
            if (*format == 'd' && value < 0) {
                put_char(&line, '-');
                value = -value;
            }
            put_number(&line, value, *format == 'd' ? 10 : 16);
        }
    }
    emit(&line);
}

void print(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vprint(format, arguments);
    va_end(arguments);
}
