"""Debian's Xen, to compare with.  It is unpacked into the cache, and never installed."""

from pathlib import Path

from testbed import packages, releases


def debian_xen(version: str = "") -> Path:
    """The gzipped image: the latest of dom0's release, or the latest of a version such as 4.17.5.

    Xen serves only its own release's tools, so `releases.with_xen()` gives the dom0 for a version.
    """
    release = releases.with_xen(version) if version else releases.choose()
    name = f"{release.xen_version}-amd64"
    folder = packages.unpacked(f"xen-hypervisor-{name}", version, release.number)
    return folder / f"boot/xen-{name}.gz"


def debian_xen_symbols() -> Path:
    """The ELF file of `debian_xen()`."""
    release = releases.choose()
    name = f"{release.xen_version}-amd64"
    folder = packages.unpacked(f"xen-hypervisor-{name}-dbg", debian=release.number)
    return folder / f"usr/lib/debug/boot/xen-syms-{name}"
