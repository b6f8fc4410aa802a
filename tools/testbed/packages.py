"""Debian's packages whose files are wanted, unpacked into the cache and never installed."""

import functools
import re
import subprocess
from pathlib import Path

from . import host


def field(package: str, name: str, release: str = "") -> str:
    """Of the latest version that apt has, or of the latest whose number starts with `release`."""
    listing = subprocess.run(["apt-cache", "show", package], stdout=subprocess.PIPE, text=True)
    for record in listing.stdout.split("\n\n"):
        fields: dict[str, str] = dict(re.findall(r"(?m)^(\S+): (.*)", record))
        if name in fields and fields["Version"].startswith(release):
            return fields[name]
    raise host.Failure(f"apt does not know {package} {release}; run apt-get update")


@functools.cache
def unpacked(package: str, release: str = "") -> Path:
    version = field(package, "Version", release)

    def unpack(folder: Path) -> None:
        download = f"apt-get -o APT::Sandbox::User=root download {package}={version}"
        host.call("sh", "-c", f'cd "$0" && {download} && dpkg-deb -x *.deb . && rm *.deb', folder)

    return host.cached(f"{package}-{version}", f"Fetching {package} {version}, once", unpack)
