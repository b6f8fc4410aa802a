"""Debian's Xen, to compare with.  It is unpacked into the cache, and never installed."""

from pathlib import Path

from testbed import packages


def debian_xen(release: str = "") -> Path:
    """The gzipped image of the latest version that apt has, or the latest of one release."""
    return packages.unpacked("xen-hypervisor-4.17-amd64", release) / "boot/xen-4.17-amd64.gz"


def debian_xen_symbols() -> Path:
    """The ELF file of `debian_xen()`."""
    folder = packages.unpacked("xen-hypervisor-4.17-amd64-dbg")
    return folder / "usr/lib/debug/boot/xen-syms-4.17-amd64"
