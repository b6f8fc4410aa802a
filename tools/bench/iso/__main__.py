"""Write a hybrid image: GRUB for BIOS and UEFI, the check, and a partition to measure from."""

import argparse
import re
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path

from bench import peers
from testbed import archives, host, images, releases

from . import check, grub, root

PACKAGES = ["grub-common", "grub-pc-bin", "grub-efi-amd64-bin", "xorriso", "mtools", "e2fsprogs"]
MODULES = [
    *("xhci-pci", "ehci-pci", "ohci-pci", "uhci-hcd", "usb-storage", "uas"),
    *("ahci", "ata_piix", "nvme", "virtio_pci", "virtio_blk", "virtio_scsi", "sd_mod"),
    *("crc32c_generic", "ext4"),
    *("xen-acpi-processor", "acpi-cpufreq"),
]
SPARE_MIB = 48


def initrd() -> bytes:
    files = root.HERE / "files"
    more = {"/table.awk": files / "table.awk", "/bin/show": files / "show"}
    return archives.initrd(images.debian(), str(files / "init"), MODULES, more)


def boot_parameters(options: argparse.Namespace, partition_uuid: str) -> str:
    """Linux passes them on to files/init as variables."""
    return (
        f"stick={partition_uuid} systems={','.join(options.systems)} runs={options.runs} "
        f"workloads={','.join(options.workloads)} goal={options.goal}"
    )


def write_partition(options: argparse.Namespace, partition_uuid: str, scratch: Path) -> Path:
    folder, partition = scratch / "partition", scratch / "partition.img"
    (folder / "results").mkdir(parents=True)
    shutil.copyfile(images.debian().vmlinuz, folder / "vmlinuz")
    shutil.copyfile(options.hypervisor, folder / "xenolith.gz")
    shutil.copyfile(peers.debian_xen("4.17"), folder / "xen.gz")
    shutil.copyfile(root.toolchain(), folder / "toolchain.tar")
    (folder / "work.tar").write_bytes(root.work(scratch))
    (folder / "initrd").write_bytes(initrd())
    host.call("grub-editenv", folder / "progress", "set", f"step={options.systems[0]}")
    mib = sum(path.stat().st_size for path in folder.iterdir()) // 2**20 + SPARE_MIB
    layout = ["-t", "ext4", "-b", "4096", "-m", "0", "-L", "xenolith-bench", "-U", partition_uuid]
    host.call("/sbin/mke2fs", "-q", *layout, "-d", folder, partition, f"{mib}M")
    return partition


def write_check(options: argparse.Namespace, folder: Path) -> str:
    """Returns its entry of the menu."""
    folder.mkdir(parents=True)
    shutil.copyfile(options.hypervisor, folder / "xenolith.gz")
    shutil.copyfile(images.debian().vmlinuz, folder / "vmlinuz")
    (folder / "initrd").write_bytes(check.initrd())
    return grub.check_entry(f"{releases.choose().xen_args} {options.xen_args}", options.pv_filter)


def write_image(options: argparse.Namespace, scratch: Path) -> None:
    entries = [write_check(options, scratch / "iso/check")]
    appended: list[str | Path] = []
    if not options.check_only:
        partition_uuid = str(uuid.uuid4())
        partition = write_partition(options, partition_uuid, scratch)
        appended = ["-append_partition", "3", "0x83", partition, "-appended_part_as_gpt"]
        settings = boot_parameters(options, partition_uuid)
        entries += [grub.measure_entry(partition_uuid, options.systems, options.xen_args, settings)]
    script = scratch / "iso/boot/grub/grub.cfg"
    script.parent.mkdir(parents=True)
    script.write_text(grub.script(entries))
    host.call(
        *("grub-mkrescue", "--fonts=", "--locales=", "--themes=", "-o", scratch / "image"),
        *(scratch / "iso", *appended),
    )
    shutil.move(scratch / "image", options.output)


def names_from(known: list[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(text.lower().replace(",", " ").split())) or known
        if unknown := [name for name in names if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]} is not one of {', '.join(known)}")
        return names

    return parse


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench-iso", description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--workloads", type=names_from(root.WORKLOADS), default=root.WORKLOADS)
    parser.add_argument("--systems", type=names_from(grub.SYSTEMS), default=grub.SYSTEMS)
    parser.add_argument("--goal", type=str.strip, default="all", help="of xen/Makefile")
    parser.add_argument("--xen-args", default="", help="more options for every hypervisor")
    parser.add_argument("--check-only", action="store_true", help="leave the benchmark out")
    parser.add_argument("--pv-filter", default="", metavar="X,Y", help="check only these PV tests")
    parser.add_argument("hypervisor", type=Path)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if not re.fullmatch(r"[\w./-]+", options.goal):
        parser.error("--goal must be the name of one target")
    if not re.fullmatch(r"[\w,]*", options.pv_filter):
        parser.error("--pv-filter must be parts of tests' names, with commas between them")
    host.unwind_on_signals()
    try:
        host.install(PACKAGES)
        with tempfile.TemporaryDirectory(prefix="xenolith-") as scratch:
            write_image(options, Path(scratch))
    except (host.Failure, OSError) as error:
        host.say(f"bench-iso: {error}")
        return 1
    page = "hardware" if options.check_only else "hardware-benchmark"
    host.say(f"Wrote {options.output}; see docs/{page}.md")
    return 0


if __name__ == "__main__":
    sys.exit(main())
