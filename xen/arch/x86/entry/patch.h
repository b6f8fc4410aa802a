/* Instructions that boot replaces with a NOP where they would fault or be wasted. */
#pragma once

#define NEEDS_SMAP          0
#define NEEDS_BUFFER_CLEARS 1

/* Every vector's stub is this long. */
#define VECTOR_STUB_SIZE 7
