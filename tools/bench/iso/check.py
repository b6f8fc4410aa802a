"""The initrd of "Check this machine": Debian's xl, the PV test kernel, and a Linux guest."""

import re
import shutil
import subprocess
from pathlib import Path

from testbed import archives, host, images, releases
from testbed.pv import runner

from .root import HERE

SCRIPTS = HERE / "files/check"
MODULES = ["xenfs", "xen-evtchn", "xen-gntdev"]
PROGRAMS = ["xl", "xenstored", "xenconsoled", "xen-init-dom0"]
LIBRARIES = "usr/lib/x86_64-linux-gnu"
LOADER = "ld-linux-x86-64.so.2"
# The C library opens this one itself, to cancel a thread.
UNLISTED_LIBRARIES = ["libgcc_s.so.1"]


def needs(program: Path) -> list[str]:
    listing = subprocess.check_output(["readelf", "--dynamic", program], text=True)
    return re.findall(r"\(NEEDED\).*\[(.*)\]", listing)


def toolstack() -> Path:
    """A tree of the programs and their libraries, taken from the disk of the testbed's dom0."""
    disk, version = images.debian().disk, releases.choose().xen_version

    def extract(tree: Path) -> None:
        with host.scratch() as scratch:
            for folder in (f"usr/lib/xen-{version}/bin", LIBRARIES):
                host.call("/sbin/debugfs", "-R", f"rdump /{folder} {scratch}", disk)
            libraries = scratch / Path(LIBRARIES).name
            for folder in ("bin", "lib64", LIBRARIES):
                (tree / folder).mkdir(parents=True)
            shutil.copy(libraries / LOADER, tree / "lib64")
            wanted = list(UNLISTED_LIBRARIES)
            for name in PROGRAMS:
                wanted += needs(Path(shutil.copy(scratch / "bin" / name, tree / "bin")))
            while wanted:
                name = wanted.pop()
                if not (tree / LIBRARIES / name).exists():
                    wanted += needs(Path(shutil.copy(libraries / name, tree / LIBRARIES)))

    name = f"toolstack-{host.digest(str(disk), *PROGRAMS, *UNLISTED_LIBRARIES)}"
    return host.cached(name, "Copying xl out of dom0's disk, once", extract)


def initrd() -> bytes:
    debian, tree = images.debian(), toolstack()
    files: dict[str, Path | bytes | str] = {
        f"/{path.relative_to(tree)}": path for path in tree.rglob("*") if path.is_file()
    }
    for name in ("pv-tests", "linux-guests", "summary"):
        files[f"/check/{name}"] = SCRIPTS / name
    files |= {
        "/bin/show": HERE / "files/show",
        "/check/pv-kernel": runner.guest(),
        "/check/vmlinuz": debian.vmlinuz,
        "/check/guest-initrd": archives.initrd(debian, str(SCRIPTS / "guest-init"), [], {}),
    }
    return archives.initrd(debian, str(SCRIPTS / "init"), MODULES, files)
