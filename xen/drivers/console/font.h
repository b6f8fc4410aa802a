/* A small font for printable ASCII. */
#pragma once

#include "lib/types.h"

/* Of a cell, with the space between letters and between lines. */
#define FONT_WIDTH  6
#define FONT_HEIGHT 9

bool font_has_ink(char character, unsigned int x, unsigned int y);
