/* UUIDs as text. */
#include "lib/uuid.h"
#include "lib/format.h"

static bool follows_a_dash(unsigned int byte)
{
    return byte == 4 || byte == 6 || byte == 8 || byte == 10;
}

void uuid_format(char text[UUID_TEXT_SIZE], const uint8_t uuid[UUID_BYTES])
{
    size_t length = 0;

    for (unsigned int byte = 0; byte < UUID_BYTES; byte++)
        length += format(text + length, UUID_TEXT_SIZE - length, "%s%02x",
                         follows_a_dash(byte) ? "-" : "", uuid[byte]);
}

static int digit_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    if (digit >= 'a' && digit <= 'f')
        return digit - 'a' + 10;
    return digit >= 'A' && digit <= 'F' ? digit - 'A' + 10 : -1;
}

bool uuid_parse(const char *text, uint8_t uuid[UUID_BYTES])
{
    for (unsigned int byte = 0; byte < UUID_BYTES; byte++, text += 2) {
        if (follows_a_dash(byte) && *text++ != '-')
            return false;
        if (digit_value(text[0]) < 0 || digit_value(text[1]) < 0)
            return false;
        uuid[byte] = digit_value(text[0]) * 16 + digit_value(text[1]);
    }
    return !*text;
}
