/* The string and memory functions, but for memcpy and memset: the architecture supplies those. */
#include "lib/string.h"

void *memmove(void *to, const void *from, size_t size)
{
    unsigned char *target = to;
    const unsigned char *source = from;

    if (target + size <= source || source + size <= target)
        return memcpy(to, from, size);

    if (target < source) {
        for (size_t i = 0; i < size; i++)
            target[i] = source[i];
    } else {
        for (size_t i = size; i > 0; i--)
            target[i - 1] = source[i - 1];
    }
    return to;
}

int memcmp(const void *left, const void *right, size_t size)
{
    const unsigned char *a = left, *b = right;

    for (size_t i = 0; i < size; i++) {
        if (a[i] != b[i])
            return a[i] - b[i];
    }
    return 0;
}

size_t strlen(const char *text)
{
    size_t length = 0;

    while (text[length])
        length++;
    return length;
}

int strncmp(const char *left, const char *right, size_t limit)
{
    for (size_t i = 0; i < limit; i++) {
        if (left[i] != right[i] || !left[i])
            return (unsigned char)left[i] - (unsigned char)right[i];
    }
    return 0;
}

int strcmp(const char *left, const char *right)
{
    return strncmp(left, right, strlen(left) + 1);
}

void string_copy(char *to, const char *from, size_t size)
{
    size_t length = 0;

    if (!size)
        return;
    for (; length < size - 1 && from[length]; length++)
        to[length] = from[length];
    to[length] = '\0';
}

const char *string_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);

    return strncmp(text, prefix, length) ? NULL : text + length;
}

size_t string_span_until(const char *text, const char *stops)
{
    size_t length = 0;

    for (; text[length]; length++) {
        for (const char *stop = stops; *stop; stop++) {
            if (text[length] == *stop)
                return length;
        }
    }
    return length;
}

int string_index(const char *text, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!strcmp(text, names[i]))
            return (int)i;
    }
    return -1;
}
