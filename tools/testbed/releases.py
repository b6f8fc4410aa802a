"""The releases of Debian that dom0 and its guests can run."""

import os
import platform
from dataclasses import dataclass

from . import host


@dataclass(frozen=True)
class Release:
    number: int
    codename: str
    xen_version: str  # of its tools
    xen_args: str = ""  # what the hypervisor must be told, for Debian to find those tools


RELEASES = {
    "12": Release(12, "bookworm", "4.17"),
    "13": Release(13, "trixie", "4.20", "xen-version=4.20"),
}
CHOICES = " or ".join(RELEASES)


def choose(number: int | None = None) -> Release:
    """The release with this number.  Without one, that which DEBIAN names, or else the host's."""
    name = os.environ.get("DEBIAN", "").strip() if number is None else str(number)
    if not name:
        return of_host()
    if name not in RELEASES:
        raise host.Failure(f"DEBIAN must be {CHOICES}, not {name!r}")
    return RELEASES[name]


def of_host() -> Release:
    system = platform.freedesktop_os_release()
    if system["ID"] != "debian" or system.get("VERSION_ID") not in RELEASES:
        raise host.Failure(f"this host runs {system['PRETTY_NAME']}; set DEBIAN to {CHOICES}")
    return RELEASES[system["VERSION_ID"]]


def host_codename() -> str:
    return platform.freedesktop_os_release().get("VERSION_CODENAME", "")


def with_xen(version: str) -> Release:
    """The release whose tools drive a Xen such as 4.17 or 4.17.5."""
    return next(one for one in RELEASES.values() if f"{version}.".startswith(f"{one.xen_version}."))
