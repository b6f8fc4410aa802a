"""The boots of `make bench-host`: a machine for each scene of `pv/host`."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from testbed import Config, Machine
from testbed.numa import numa_options

from . import meter, pv_guest
from .dom0 import System

Values = dict[str, int]


@dataclass(frozen=True)
class Scene:
    name: str  # of the guest's "test"
    cpus: int
    shift: int  # an instruction of any CPU takes 2**shift ns, so a high one makes seconds cheap
    qemu_args: tuple[str, ...] = ()
    memory: int = 128


TWO_NODES = tuple(numa_options(([0, 1], 256), ([2, 3], 256)))

YIELDER = Scene("yielder", cpus=1, shift=6)
SERIAL_LINE = Scene("serial_line", cpus=1, shift=3)
EQUAL_GUESTS = Scene("equal_guests", cpus=2, shift=3)
WEIGHTED_GUESTS = Scene("weighted_guests", cpus=2, shift=3)
SIBLINGS = Scene("siblings", cpus=8, shift=3, qemu_args=("-smp", "cores=4,threads=2"))
MEMORY = Scene("memory", cpus=4, shift=0, qemu_args=TWO_NODES, memory=512)
SCENES = [YIELDER, SERIAL_LINE, EQUAL_GUESTS, WEIGHTED_GUESTS, SIBLINGS, MEMORY]


def with_unread_console(config: Config, folder: Path) -> Config:
    """The console moves to a second port, whose far end is a pipe that nobody empties."""
    for end in ("in", "out"):
        os.mkfifo(folder / f"line.{end}")
    port = ["-chardev", f"pipe,id=unread,path={folder}/line", "-serial", "chardev:unread"]
    return replace(
        config,
        xen_args=f"{config.xen_args} console=com2 com2=115200",
        qemu_args=[*config.qemu_args, *port],
    )


def measure(system: System, scene: Scene) -> Values:
    guest = pv_guest.build("host")

    def boot(folder: Path) -> None:
        config = meter.machine(
            system,
            f"bench-host-{scene.name}",
            pv_guest.XEN_ARGS,
            folder,
            cpus=scene.cpus,
            memory=scene.memory,
            modules=[guest],
            base_linux_args=f"filter={scene.name}",
            tlb_profile=False,
            qemu_args=["-icount", f"shift={scene.shift},sleep=off", *scene.qemu_args],
        )
        if scene == SERIAL_LINE:
            config = with_unread_console(config, folder)
        with Machine(config, wait=False) as machine:
            meter.await_label(machine, "done")

    return meter.measure(system, scene.name, [Path(__file__), guest], boot).values
