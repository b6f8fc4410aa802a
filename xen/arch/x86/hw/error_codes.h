/* The exceptions that come with an error code. For any other, a trap frame repeats the vector. */
#pragma once

#include "arch/x86/hw/x86.h"

#define VECTORS_WITH_ERROR_CODE                                                                    \
    (BIT(VECTOR_DF) | BIT(VECTOR_TS) | BIT(VECTOR_NP) | BIT(VECTOR_SS) | BIT(VECTOR_GP) |          \
     BIT(VECTOR_PF) | BIT(VECTOR_AC))
