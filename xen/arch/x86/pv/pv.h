/* Forwards to the headers that replace this one. */
#pragma once

#include "arch/x86/pv/deliver.h"
#include "arch/x86/pv/descriptors.h"
#include "arch/x86/pv/emulate/emulate.h"
#include "arch/x86/pv/fast_paths.h"
#include "arch/x86/pv/run.h"
#include "arch/x86/pv/vcpu.h"
