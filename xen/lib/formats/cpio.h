/* Uncompressed cpio archives in the "newc" format, as at the front of an initrd. */
#pragma once

#include "lib/formats/blob.h"

/* The contents of a file, or an empty blob. */
struct blob cpio_find_file(struct blob archive, const char *path);
