/* Forwards to the headers that replace this one. */
#pragma once

#include "arch/x86/pv/hypercall/dispatch.h"
#include "arch/x86/pv/pv.h"
#include "arch/x86/pv/segments.h"
#include "arch/x86/pv/traps.h"
