/* Strings, and how they are shown. */
#include <ctype.h>
#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "xenolithctl.h"

void *resize(void *array, size_t count, size_t size)
{
    array = reallocarray(array, count ? count : 1, size);
    if (!array)
        errx(EXIT_FAILURE, "out of memory");
    return array;
}

char *text_of(const char *pattern, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, pattern);
    if (vasprintf(&text, pattern, arguments) < 0)
        errx(EXIT_FAILURE, "out of memory");
    va_end(arguments);
    return text;
}

char *trim(char *text)
{
    size_t length = strlen(text);

    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

char *make_printable(char *text)
{
    for (char *letter = text; *letter; letter++) {
        if (iscntrl((unsigned char)*letter))
            *letter = '?';
    }
    return text;
}

bool parse_uuid(const char *text, char key[KEY_SIZE])
{
    static const char shape[KEY_SIZE] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

    for (size_t i = 0; i < KEY_SIZE; i++) {
        if (shape[i] == 'x' ? !isxdigit((unsigned char)text[i]) : text[i] != shape[i])
            return false;
    }
    for (size_t i = 0; i < KEY_SIZE; i++)
        key[i] = tolower((unsigned char)text[i]);
    return true;
}

void print_json_string(const char *text)
{
    if (!text) {
        printf("null");
        return;
    }
    putchar('"');
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            printf("\\%c", *text);
        else if (iscntrl((unsigned char)*text))
            printf("\\u%04x", *text);
        else
            putchar(*text);
    }
    putchar('"');
}

const char *json_boolean(bool value)
{
    return value ? "true" : "false";
}

const char *on_or_off(bool value)
{
    return value ? "on" : "off";
}
