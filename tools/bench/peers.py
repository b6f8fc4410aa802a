"""Debian's Xen, to compare with.  It is unpacked into the cache, and never installed."""

import functools
import subprocess
from pathlib import Path

from testbed import host

PACKAGE = "xen-hypervisor-4.17-amd64"


@functools.cache
def debian_xen() -> Path:
    """The gzipped image of the version that apt would install."""
    listing = subprocess.run(
        ["apt-cache", "show", "--no-all-versions", PACKAGE], stdout=subprocess.PIPE, text=True
    )
    versions = [
        line.split()[1] for line in listing.stdout.splitlines() if line.startswith("Version:")
    ]
    if not versions:
        raise host.Failure(f"apt does not know {PACKAGE}; run apt-get update")

    def unpack(folder: Path) -> None:
        download = f"apt-get -o APT::Sandbox::User=root download {PACKAGE}"
        host.call("sh", "-c", f'cd "$0" && {download} && dpkg-deb -x *.deb . && rm *.deb', folder)

    return (
        host.cached(f"xen-{versions[0]}", "Fetching Debian's Xen, once", unpack)
        / "boot/xen-4.17-amd64.gz"
    )
