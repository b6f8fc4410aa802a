# Settings that the hypervisor's build and the tools share.

XENOLITH_VERSION := 0.2

# DEBUG=1 adds assertions and lock-order checks.
DEBUG ?= 0

# The ABI's layouts come from Debian's libxen-dev, of any release from 4.17 on.
XEN_HEADERS ?= /usr/include/xen

WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes
