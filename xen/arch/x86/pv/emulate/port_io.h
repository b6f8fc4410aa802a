/* The loaded vCPU's port I/O. */
#pragma once

#include "arch/x86/pv/emulate/decode.h"
#include "arch/x86/pv/emulate/outcome.h"
#include "arch/x86/pv/guest_state.h"

/* Whether the virtual IOPL lets the current mode use every port, CLI and STI. */
bool iopl_allows(const struct vcpu *v);

enum outcome emulate_port_io(struct vcpu *v, const struct instruction *instruction,
                             unsigned int code_bits);
