"""The emulator and Debian's files, each built once into the cache."""

import functools
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import host, releases

HOST_PACKAGES = "mmdebstrap debian-archive-keyring fakeroot e2fsprogs xz-utils zstd".split()


def module_name(path: str) -> str:
    """The kernel's name for the module in a file such as xen-blkfront.ko or ext4.ko.xz."""
    return Path(path).name.partition(".")[0].replace("-", "_")


@dataclass(frozen=True)
class Debian:
    """dom0's disk, and copies of the files on it that a boot needs."""

    folder: Path

    @property
    def disk(self) -> Path:
        return self.folder / "root.img"

    @property
    def vmlinuz(self) -> Path:
        return self.folder / "vmlinuz"

    @property
    def vmlinux(self) -> Path:
        return self.folder / "vmlinux"

    @property
    def initrd(self) -> Path:
        return self.folder / "initrd.img"

    @property
    def busybox(self) -> Path:
        return self.folder / "busybox"

    def modules(self, names: list[str]) -> list[Path]:
        """The named kernel modules and those that they need, in an order to load them in."""
        built_in = (self.folder / "modules/modules.builtin").read_text().split()
        needs: dict[str, list[str]] = {module_name(path): [] for path in built_in}
        for line in (self.folder / "modules/modules.dep").read_text().splitlines():
            paths = line.replace(":", "").split()
            needs[module_name(paths[0])] = paths[::-1]
        ordered = [path for name in names for path in needs[module_name(name)]]
        return [self.folder / "modules" / path for path in dict.fromkeys(ordered)]


@functools.cache
def emulator() -> Path:
    with host.step("Building the emulator, once (5 to 10 minutes)", quiet_seconds=1):
        done = subprocess.run([host.TOP / "tools/tlbcpu/build"], stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise host.Failure("could not build the emulator")
    return Path(done.stdout.strip()).resolve()


@functools.cache
def debian(more_packages: tuple[str, ...] = (), number: int | None = None) -> Debian:
    """Each release, with each different set of further packages, costs an installation."""
    release = releases.choose(number)
    arguments = [release.codename, release.xen_version, *more_packages]
    bootstrap, make_disk = host.HERE / "bootstrap", host.HERE / "make-disk"

    def install_system(folder: Path) -> None:
        with open(folder / "root.tar", "wb") as tar:
            host.call(*host.as_root(), bootstrap, *arguments, stdout=tar)

    def write_disk(folder: Path) -> None:
        host.call("fakeroot", make_disk, system / "root.tar", folder)

    host.install(HOST_PACKAGES)
    name = f"system-{host.digest(bootstrap, *arguments)}"
    what = f"Installing Debian {release.number} for dom0, once (a few minutes)"
    system = host.cached(name, what, install_system)
    name = f"disk-{host.digest(name, make_disk, host.HERE / 'files/unpack')}"
    return Debian(host.cached(name, "Writing dom0's disk, once", write_disk))
