/* The usual string and memory functions. */
#pragma once

#include "lib/types.h"

void *memcpy(void *to, const void *from, size_t size);
void *memmove(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
int memcmp(const void *left, const void *right, size_t size);
size_t strlen(const char *text);
int strcmp(const char *left, const char *right);
int strncmp(const char *left, const char *right, size_t limit);

/* A freestanding compiler expands short, fixed-size calls in place only under these names. */
#if !__STDC_HOSTED__
#define memcpy(to, from, size) __builtin_memcpy(to, from, size)
#define memset(to, byte, size) __builtin_memset(to, byte, size)
#endif

/* Copies as much as fits, and always ends the copy with a NUL. */
void string_copy(char *to, const char *from, size_t size);

/* What follows the prefix, or NULL if the text does not start with it. */
const char *string_after(const char *text, const char *prefix);

/* The length of the text before its first character from `stops`. */
size_t string_span_until(const char *text, const char *stops);

/* The index of the text among the names, or -1. */
int string_index(const char *text, const char *const *names, size_t count);
