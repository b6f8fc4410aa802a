/*
 * Why an instruction of the switcher may be needed. Where it would fault or be wasted, boot
 * replaces it with a NOP, which is cheaper than testing a flag at every entry.
 */
#pragma once

#define NEEDS_SMAP          0
#define NEEDS_BUFFER_CLEARS 1
