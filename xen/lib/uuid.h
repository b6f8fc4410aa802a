/* UUIDs as text, in the usual 8-4-4-4-12 form. */
#pragma once

#include "lib/types.h"

#define UUID_BYTES     16
#define UUID_TEXT_SIZE 37

void uuid_format(char text[UUID_TEXT_SIZE], const uint8_t uuid[UUID_BYTES]);

/* Takes either letter case. */
bool uuid_parse(const char *text, uint8_t uuid[UUID_BYTES]);
