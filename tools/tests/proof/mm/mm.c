/* The sources of mm as one unit, so that a contract proved in one file serves the others. */

/* Frama-C does not know the built-in, so memset() stays a call, which has a contract. */
#define __builtin_memset memset

#include "arch/x86/mm/foreign.c"
#include "arch/x86/mm/frames.c"
#include "arch/x86/mm/tables.c"
#include "arch/x86/mm/update.c"

#include "terms.h"

#include "assumed.h"
#include "branches.h"
#include "leaves.h"
#include "masks.h"
#include "types.h"
#include "writes.h"
