/* Strings, and how they are shown. */
#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "xenolithctl.h"

#define MAX_FILE_BYTES  (1 << 20)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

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

bool parse_uuid(const char *text, char uuid[UUID_SIZE])
{
    static const char shape[UUID_SIZE] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

    for (size_t i = 0; i < UUID_SIZE; i++) {
        if (shape[i] == 'x' ? !isxdigit((unsigned char)text[i]) : text[i] != shape[i])
            return false;
    }
    for (size_t i = 0; i < UUID_SIZE; i++)
        uuid[i] = tolower((unsigned char)text[i]);
    return true;
}

static char *with_plain_line_ends(char *text)
{
    const char *from = text;
    char *to = text;

    if (!strncmp(from, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
        from += strlen(BYTE_ORDER_MARK);
    for (; *from; from++) {
        if (*from != '\r')
            *to++ = *from;
        else if (from[1] != '\n')
            *to++ = '\n';
    }
    *to = '\0';
    return text;
}

char *read_text_file(const char *path)
{
    FILE *file = fopen(path, "re");
    size_t length;
    char *text;
    int error;

    if (!file)
        return NULL;
    text = resize(NULL, MAX_FILE_BYTES + 1, 1);
    length = fread(text, 1, MAX_FILE_BYTES, file);
    text[length] = '\0';
    error = ferror(file)               ? errno
            : length == MAX_FILE_BYTES ? EFBIG
            : strlen(text) != length   ? EILSEQ
                                       : 0;
    fclose(file);
    if (!error)
        return with_plain_line_ends(text);
    free(text);
    errno = error;
    return NULL;
}

const char *describe_read_error(void)
{
    return errno == EILSEQ ? "it has NUL bytes, as UTF-16 does; save it as UTF-8" : strerror(errno);
}

void names_add(struct names *names, char *name)
{
    names->names = resize(names->names, names->count + 1, sizeof(name));
    names->names[names->count++] = name;
}

bool names_have(struct names names, const char *name)
{
    for (size_t i = 0; i < names.count; i++) {
        if (!strcasecmp(names.names[i], name))
            return true;
    }
    return false;
}

void names_free(struct names names)
{
    for (size_t i = 0; i < names.count; i++)
        free(names.names[i]);
    free(names.names);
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
