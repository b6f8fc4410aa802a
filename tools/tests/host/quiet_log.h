/* What the code under test has logged. */
#pragma once

#include <stdbool.h>

bool logged(const char *words);
