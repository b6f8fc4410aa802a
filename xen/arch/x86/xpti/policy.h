/* A former name, until its users have moved. */
#pragma once

#include "arch/x86/xpti/isolation_policy.h"
