"""Benchmarks of Xenolith beside Debian's Xen and native Linux, in modelled cycles."""
