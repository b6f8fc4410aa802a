/* Which ports are the hypervisor's. platform.h has the accesses themselves. */
#pragma once

#include "common/domain/domain.h"

/* At boot, once ACPI's tables are read and the 8259s are masked. */
void ports_find_aliases(void);

/* Whether this access goes to the hardware as it is. */
bool platform_port_is_direct(const struct domain *d, uint16_t port, unsigned int bytes);
