"""The boots of `make bench-growth`.  A small PV guest is dom0, and builds the other domains."""

from dataclasses import dataclass
from pathlib import Path

from testbed import Machine

from . import meter, pv_guest
from .dom0 import System

SPARE_MIB = 256  # of the machine, beyond the first guest's memory


@dataclass(frozen=True)
class Size:
    cpus: int = 1  # and the first guest's vCPUs
    domains: int = 2
    mib: int = 512  # of the first guest

    @property
    def ram_mib(self) -> int:
        return self.mib + SPARE_MIB

    def __str__(self) -> str:
        return f"cpus={self.cpus} domains={self.domains} mib={self.mib}"


def measure(system: System, size: Size) -> meter.Run:
    guest = pv_guest.build("growth")

    def boot(folder: Path) -> None:
        config = meter.machine(
            system,
            f"bench-growth-{size.cpus}-{size.domains}-{size.mib}",
            pv_guest.XEN_ARGS,
            folder,
            cpus=size.cpus,
            memory=size.ram_mib,
            modules=[guest],
            base_linux_args=str(size),
            qemu_args=["-icount", "shift=0,sleep=off"],
        )
        with Machine(config, wait=False) as machine:
            if machine.serial.expect(r"pv: (PASS|FAIL)", config.timeout)[1] == "FAIL":
                raise machine.serial.failure("the guest failed")
            meter.require_scrubbed(machine, machine.serial.text)

    return meter.measure(system, str(size), [Path(__file__), guest], boot)
