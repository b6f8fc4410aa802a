/* printf's integer, character, string and pointer conversions. Nothing is stored past the buffer.
 */
#include "lib/format.h"
#include "lib/string.h"

struct output {
    char *buffer;
    size_t length, room;
};

struct conversion {
    bool left_aligned, zero_padded, alternate;
    const char *plus; /* what a number that is not negative starts with */
    int width;
    int precision;     /* negative if there is none */
    unsigned int bits; /* of the argument */
};

static void put(struct output *out, const char *text, size_t length)
{
    length = MIN(length, out->room - out->length);
    memcpy(out->buffer + out->length, text, length);
    out->length += length;
}

static void pad(struct output *out, char filler, long count)
{
    for (; count > 0 && out->length < out->room; count--)
        put(out, &filler, 1);
}

static void put_field(struct output *out, const struct conversion *how, const char *prefix,
                      long zeros, const char *text, size_t length)
{
    long spaces = how->width - (long)(strlen(prefix) + zeros + length);

    pad(out, ' ', how->left_aligned ? 0 : spaces);
    put(out, prefix, strlen(prefix));
    pad(out, '0', zeros);
    put(out, text, length);
    pad(out, ' ', how->left_aligned ? spaces : 0);
}

static void put_string(struct output *out, const struct conversion *how, const char *text)
{
    size_t limit = how->precision < 0 ? SIZE_MAX : (size_t)how->precision;
    size_t length = 0;

    if (!text)
        text = "(null)";
    while (length < limit && text[length])
        length++;
    put_field(out, how, "", 0, text, length);
}

/* The number of symbols is the base. */
static void put_number(struct output *out, const struct conversion *how, const char *prefix,
                       uint64_t value, const char *symbols)
{
    size_t base = strlen(symbols);
    char digits[24];
    size_t first = sizeof(digits);
    long wanted = how->precision < 0 ? 1 : how->precision;

    for (; value; value /= base)
        digits[--first] = symbols[value % base];

    if (how->zero_padded && !how->left_aligned && how->precision < 0)
        wanted = MAX(wanted, how->width - (long)strlen(prefix));

    long length = (long)(sizeof(digits) - first);

    put_field(out, how, prefix, MAX(wanted - length, 0), digits + first, length);
}

static void put_integer(struct output *out, const struct conversion *how, char letter,
                        uint64_t value)
{
    uint64_t mask = ~0UL >> (64 - how->bits);

    value &= mask;
    bool marked = how->alternate && value;
    bool negative = value >> (how->bits - 1);

    if (letter == 'x')
        put_number(out, how, marked ? "0x" : "", value, "0123456789abcdef");
    else if (letter == 'X')
        put_number(out, how, marked ? "0X" : "", value, "0123456789ABCDEF");
    else if (letter == 'u')
        put_number(out, how, "", value, "0123456789");
    else if (negative)
        put_number(out, how, "-", -value & mask, "0123456789");
    else
        put_number(out, how, how->plus, value, "0123456789");
}

static const char *read_flags(const char *pattern, struct conversion *how)
{
    for (;; pattern++) {
        if (*pattern == '-')
            how->left_aligned = true;
        else if (*pattern == '0')
            how->zero_padded = true;
        else if (*pattern == '#')
            how->alternate = true;
        else if (*pattern == '+')
            how->plus = "+";
        else
            return pattern;
    }
}

static const char *read_count(const char *pattern, va_list *arguments, int *count)
{
    if (*pattern == '*') {
        *count = va_arg(*arguments, int);
        return pattern + 1;
    }
    for (*count = 0; *pattern >= '0' && *pattern <= '9'; pattern++)
        *count = *count * 10 + (*pattern - '0');
    return pattern;
}

/* Reads from after the % up to the conversion's letter. */
static const char *read_conversion(const char *pattern, va_list *arguments, struct conversion *how)
{
    *how = (struct conversion){ .plus = "", .precision = -1, .bits = 32 };

    pattern = read_count(read_flags(pattern, how), arguments, &how->width);
    if (how->width < 0) {
        how->left_aligned = true;
        how->width = -how->width;
    }
    if (*pattern == '.')
        pattern = read_count(pattern + 1, arguments, &how->precision);

    for (; *pattern == 'h' && how->bits > 8; pattern++)
        how->bits /= 2;
    for (; *pattern == 'l' || *pattern == 'z' || *pattern == 't'; pattern++)
        how->bits = 64;
    return pattern;
}

static void convert(struct output *out, const struct conversion *how, char letter,
                    va_list *arguments)
{
    switch (letter) {
    case 'd':
    case 'i':
    case 'u':
    case 'x':
    case 'X':
        if (how->bits == 64)
            put_integer(out, how, letter, va_arg(*arguments, unsigned long));
        else
            put_integer(out, how, letter, va_arg(*arguments, unsigned int));
        break;
    case 'p':
        put_number(out, how, "0x", (uintptr_t)va_arg(*arguments, void *), "0123456789abcdef");
        break;
    case 's':
        put_string(out, how, va_arg(*arguments, const char *));
        break;
    case 'c':
        letter = (char)va_arg(*arguments, int);
        put_field(out, how, "", 0, &letter, 1);
        break;
    default:
        put(out, &letter, 1);
        break;
    }
}

size_t vformat(char *buffer, size_t size, const char *pattern, va_list arguments)
{
    struct output out = { .buffer = buffer, .room = size - 1 };
    struct conversion how;
    va_list rest;

    if (!size)
        return 0;

    va_copy(rest, arguments);
    for (; *pattern; pattern++) {
        if (*pattern != '%') {
            put(&out, pattern, 1);
            continue;
        }
        pattern = read_conversion(pattern + 1, &rest, &how);
        if (!*pattern)
            break;
        convert(&out, &how, *pattern, &rest);
    }
    va_end(rest);

    buffer[out.length] = '\0';
    return out.length;
}

size_t format(char *buffer, size_t size, const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    size_t length = vformat(buffer, size, pattern, arguments);
    va_end(arguments);
    return length;
}
