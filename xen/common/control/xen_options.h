/* The options of Xen's that no BOOT_OPTION declares. */
#pragma once

/* What happens in the option's place, or NULL if Xen has no option of this name. */
const char *xen_option_substitute(const char *name);
