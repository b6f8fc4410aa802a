"""What the tests run in dom0 and in guests: other kernels, Linux's selftests, and programs/."""

import functools
from pathlib import Path

from testbed import Config, archives, host, images, packages, releases

PROGRAMS = Path(__file__).resolve().parent / "programs"
DOM0_MODULES = "xenfs xen-evtchn xen-gntdev xen-blkback xen-netback bridge loop".split()
# Under an emulator, guests get no AVX by default.
ONE_CPU = Config(cpus=1, loader="qemu", xen_args="spec-ctrl=no-gds-mit")


@functools.cache
def program(name: str, *flags: str) -> Path:
    host.install(["gcc-multilib"])
    output = host.BUILD / "tests/admin" / name
    output.parent.mkdir(parents=True, exist_ok=True)
    common = (PROGRAMS / "compile_flags.txt").read_text().split()
    host.call("gcc", "-static", *common, *flags, "-o", output, PROGRAMS / f"{name}.c")
    return output


def selftests() -> list[Path]:
    """Linux's x86 selftests for 32 and 64 bits, as its own Makefile builds them."""
    source = packages.unpacked("linux-source-6.1", debian=12)

    def build(folder: Path) -> None:
        host.install(["gcc-multilib"])
        archive, tests = source / "usr/src/linux-source-6.1.tar.xz", "tools/testing/selftests"
        wanted = [f"*/{tests}/{name}" for name in ("x86", "lib.mk", "kselftest*")]
        options = ["--strip-components=1", "--wildcards", "*/arch/x86/include", *wanted]
        host.call("tar", "-xf", archive, "-C", folder, *options)
        host.call("make", "-C", folder / tests / "x86", f"OUTPUT={folder}")

    folder = host.cached(f"selftests-{source.name}", "Building Linux's selftests, once", build)
    return sorted([*folder.glob("*_32"), *folder.glob("*_64")])


class Kernel:
    """What a package such as linux-image-rt-amd64 stands for in dom0's release of Debian.

    It is the latest kernel, unless `version` names another.
    """

    def __init__(self, metapackage: str, version: str = "") -> None:
        debian = releases.choose().number
        package = packages.field(metapackage, "Depends", version, debian).split()[0]
        self.release = package.removeprefix("linux-image-")
        tree = packages.unpacked(package, debian=debian)
        self.image = tree / f"boot/vmlinuz-{self.release}"

        def index_modules(folder: Path) -> None:
            host.install(["kmod"])
            (lib,) = (path.parent for path in tree.glob("**/lib/modules"))  # in /usr from Debian 13
            host.call("cp", "-r", lib, images.debian().busybox, folder)
            host.call("find", folder, "-name", "*.ko.xz", "-exec", "unxz", "{}", "+")
            host.call("/sbin/depmod", "--basedir", folder, self.release)
            (folder / "modules").symlink_to(f"lib/modules/{self.release}")

        what = f"Indexing the modules of Linux {self.release}, once"
        self.debian = images.Debian(host.cached(f"modules-{tree.name}", what, index_modules))

    def dom0_modules(self, config: Config) -> list[Path]:
        initrd = host.BUILD / f"tests/admin/initrd-{self.release}"
        initrd.parent.mkdir(parents=True, exist_ok=True)
        initrd.write_bytes(archives.dom0_initrd(self.debian, config))
        return [self.image, initrd]

    def dom0_files(self) -> dict[str, Path]:
        """What dom0's modprobe needs."""
        folder = self.debian.folder / "modules"
        paths = [*folder.glob("modules.*.bin"), *self.debian.modules(DOM0_MODULES)]
        return {f"/lib/modules/{self.release}/{path.relative_to(folder)}": path for path in paths}
