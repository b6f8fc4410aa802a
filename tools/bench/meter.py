"""A machine whose clock is its instruction count, and the costs between its probes.

The emulated CPUs take turns.  A guest puts probes labelled "begin NAME" and "end NAME OPERATIONS"
around each measured stretch, and reports a number with "value NAME NUMBER".  After "section WORD",
the stretches are called WORD/NAME.
"""

import inspect
import json
import re
import struct
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from testbed import Config, Machine, emulator, host, images
from tlbcpu.benchmark import records
from tlbcpu.benchmark.machine import CPU
from tlbcpu.benchmark.symbols import Profile

from .dom0 import System, host_packages

# A write to CR4 is counted as a flush, since that is why a hypervisor makes most of them.
FLUSHES = ["cr3_flush", "cr4_write", "invlpg", "invpcid0", "invpcid1", "invpcid2", "invpcid3"]
PAUSE = b"\xf3\x90"
SPIN_LOOP_BYTES = 32  # on either side of its PAUSE
GIB = 1 << 30


@dataclass(frozen=True)
class Cost:
    """Of one operation, on all CPUs together."""

    cycles: float
    hypervisor_cycles: float  # all but the instructions of ring 3, whose TLB misses do count
    instructions: float  # in ring 0, outside spin loops
    spinning: float  # instructions in ring 0's spin loops
    ipis: float  # every interrupt but the timer's: no device is at work
    timer_interrupts: float
    flushes: float


@dataclass(frozen=True)
class Run:
    costs: dict[str, Cost]
    values: dict[str, int]
    profiles: dict[str, dict[str, Any]]  # as tlbcpu/profile reads them

    def figures(self) -> dict[str, Any]:
        return {**{name: asdict(cost) for name, cost in self.costs.items()}, **self.values}


def image_of(system: System) -> Path:
    assert system.image
    return system.image()


def machine(system: System, name: str, xen_args: str, folder: Path, **choices: Any) -> Config:
    """Free memory is zeroed at boot, so that no hypervisor does it during a measurement."""
    config = Config(
        name=f"{name}-{'-'.join(re.findall('[a-z]+', system.name.lower()))}",
        hypervisor=image_of(system),
        base_xen_args=f"console=com1 com1=115200 bootscrub=true spec-ctrl=no {system.arguments}",
        xen_args=xen_args,
        loader="qemu",
        cpu=f"{CPU},-erms",
        tlb_mode="sized",
        tlb_log=folder / "probes",
        tlb_profile=True,
        qemu_args=["-icount", "shift=0"],
    )
    return replace(config, **choices)


def await_label(machine: Machine, label: str, times: int = 1) -> None:
    """Watches the probes, since to use the console meanwhile would add to the counts."""
    assert machine.config.tlb_log
    machine.config.tlb_log.touch()  # the emulator may be only starting
    with open(machine.config.tlb_log) as log:
        partial = ""
        for _ in machine.serial.watch(machine.timeout, interval=0.2):
            *lines, partial = (partial + log.read()).split("\n")
            for line in lines:
                seen = json.loads(line).get("label", "")
                times -= seen == label
                if times == 0:
                    return
                if seen.startswith("fail "):
                    raise machine.serial.failure(seen)
    raise machine.serial.failure(f"the guest never reported {label!r}")


def require_scrubbed(machine: Machine, log: str) -> None:
    """Both hypervisors zero freed memory in idle time.  What one had left over would go uncounted.

    Xen's key H and Xenolith's key u log the amount, though Xen's only if there is any.
    """
    if not re.search(r"heap\[node=0\]|KiB to scrub", log):
        raise machine.serial.failure("the hypervisor did not say how much is left to scrub")
    if re.search(r"\b[1-9]\d* (unscrubbed pages|KiB to scrub)", log):
        raise machine.serial.failure("the pause was too short for the hypervisor's scrubbing")


def pause_offsets(image: Path) -> set[int]:
    """Where PAUSE's bytes are, from the start of the gigabyte that the image runs in."""
    data = emulator.read_image(image)
    shift = 0  # Xenolith's image is flat
    if data.startswith(b"\x7fELF"):  # Xen's is a 32-bit ELF file with one segment
        (table,) = struct.unpack_from("<I", data, 28)
        offset, address = struct.unpack_from("<4xII", data, table)
        shift = address - offset
    return {found.start() + shift for found in re.finditer(PAUSE, data)}


def spinning(profile: Profile, pauses: set[int]) -> int:
    """Each PAUSE is one turn of a loop: the nearby instructions that ran at least as often."""
    runs = {address: count for address, event, count in profile if event == "insn"}
    return sum(
        turns
        for pause, turns in runs.items()
        if pause % GIB in pauses
        for address in range(pause - SPIN_LOOP_BYTES, pause + SPIN_LOOP_BYTES)
        if runs.get(address, 0) >= turns
    )


def cost_of(result: dict[str, Any], spun: int) -> Cost:
    """From a result of tlbcpu/bench."""
    operations, ring0 = result["operations"], result["events"]["ring0"]
    total = sum(result["events"].values(), Counter[str]())
    price = records.prices()["insn"]
    return Cost(
        cycles=result["cycles"],
        hypervisor_cycles=result["cycles"] - price * (total["insn"] - ring0["insn"]) / operations,
        instructions=(ring0["insn"] - spun) / operations,
        spinning=spun / operations,
        ipis=(total["interrupt"] - total["timer"]) / operations,
        timer_interrupts=total["timer"] / operations,
        flushes=sum(total[event] for event in FLUSHES) / operations,
    )


def name_by_section(probes: list[records.Json]) -> None:
    prefix = ""
    for record in probes:
        match record.get("label", "").split():
            case ["section", word]:
                prefix = f"{word}/"
            case ["begin" | "end" as kind, name, *rest]:
                record["label"] = " ".join([kind, prefix + name, *rest])


def read_run(folder: Path, image: Path) -> Run:
    pauses = pause_offsets(image)
    probes = [json.loads(line) for line in (folder / "probes").read_text().splitlines()]
    name_by_section(probes)
    profiles = records.profiles(probes)
    costs = {
        name: cost_of(result, spinning(profiles[name]["rows"], pauses))
        for name, result in records.measurements(probes).items()
    }
    values = {name: int(number) for name, number in records.labelled(probes, "value")}
    return Run(costs, values, profiles)


def measure(
    system: System, what: str, inputs: Iterable[str | Path], boot: Callable[[Path], None]
) -> Run:
    """`boot` logs its probes in a folder, which is kept for as long as the inputs are the same."""
    image = image_of(system)
    tools = [str(images.emulator()), str(images.debian().folder), host_packages()]
    key = host.digest(what, image, system.arguments, inspect.getsource(machine), *tools, *inputs)
    folder = host.cached(f"bench-{key}", f"Measuring {system.name}: {what}", boot)
    return read_run(folder, image)
