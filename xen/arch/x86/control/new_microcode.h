/* Judging the CPU again, after microcode was loaded on a running host. */
#pragma once

/* For late_microcode_init(). */
void adopt_new_microcode(void);
