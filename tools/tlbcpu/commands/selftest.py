"""Check the emulated CPU with the kernel in test/.  Usage: selftest [QEMU]"""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from testbed import emulator, host
from testbed.serial import Serial

KERNEL = host.TOP / "tools/tlbcpu/test"
TIMEOUT = 120
CFLAGS = "-O1 -Wall -Wextra -ffreestanding -fno-pic -mno-red-zone -mgeneral-regs-only"
LDFLAGS = "-nostdlib -static -Wl,-N,-e,start,--build-id=none,--no-warn-rwx-segments"
LAYOUT = "-Wl,--section-start=.head=0x100000"


def build_kernel(folder: Path) -> None:
    sources = [KERNEL / "boot.S", KERNEL / "rules.c"]
    flags = [*CFLAGS.split(), *LDFLAGS.split(), LAYOUT]
    subprocess.run(["gcc", *flags, "-o", "rules", *sources], cwd=folder, check=True)
    subprocess.run(["objcopy", "-O", "elf32-i386", "rules"], cwd=folder, check=True)


def run(qemu: str, folder: Path, features: str, model: str) -> str:
    hardware = emulator.options(
        accelerator="tcg",
        cpu=f"qemu64,{features}",
        console=["-debugcon", "stdio"],
        tlb_model=f"{model},log=probes",
    )
    command = [qemu, *hardware, "-device", "isa-debug-exit,iobase=0xf4", "-kernel", "rules"]
    with closing(Serial(command, folder, folder / "console")) as serial:
        return serial.wait_for_exit(TIMEOUT).strip() or serial.errors


def probes_are_right(folder: Path) -> bool:
    records = {
        record.get("label"): record
        for record in map(json.loads, (folder / "probes").read_text().splitlines())
    }
    before, after = (records[label]["cpus"][0]["ring0"] for label in ("before", "after"))
    copy = [after[event] - before[event] for event in ("rep", "rep_iter", "rep_byte")]
    audit = [records["leftover"][key] for key in ("pages", "tlb_only_pages", "canary_at")]
    return (
        copy == [1, 512, 4096]
        and after["insn"] - before["insn"] < 16
        and audit == [1, 1, ["0x40000040"]]
    )


def check(qemu: str) -> bool:
    cases = [
        (f"pcid={pcid},invpcid={invpcid}", f"mode={mode}")
        for mode in ("sized", "sticky")
        for pcid in ("on", "off")
        for invpcid in ("on", "off")
    ]
    cases += [("pcid=on,invpcid=on", f"defect={defect}") for defect in ("invpcid", "invlpg", "cr3")]
    all_good = True
    with host.scratch() as folder:
        build_kernel(folder)
        for features, model in cases:
            text = run(qemu, folder, features, model)
            if model.startswith("defect"):
                good = "failed:" in text
            else:
                good = text.endswith(" 0 failed") and probes_are_right(folder)
            print(
                "ok  " if good else "FAIL",
                features,
                model,
                text.splitlines()[-1] if good else text,
                sep="  ",
            )
            all_good &= good
    return all_good


def main() -> int:
    try:
        qemu = emulator.program(Path(sys.argv[1]).resolve() if sys.argv[1:] else None)
        return 0 if check(qemu) else 1
    except host.Failure as error:
        sys.exit(f"selftest: {error}")
