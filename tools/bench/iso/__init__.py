"""A bootable image that measures Xenolith, Debian's Xen and native Linux on a real machine."""
