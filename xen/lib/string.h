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
