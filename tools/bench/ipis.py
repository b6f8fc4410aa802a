"""How many IPIs a load may take.

Linux decides how many events it sends, and the number changes from run to run with the places where
the emulated CPUs' turns end.  A bare comparison with Xen's count would judge that too.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from testbed import host
from tlbcpu.benchmark import symbols

# It runs once for each EVTCHNOP_send, and for nothing else.
SEND_FUNCTION = "port_send"


@dataclass(frozen=True)
class Demand:
    """What Linux asked for during one run of a load, in all its operations together."""

    operations: int
    events: int
    remote_flushes: int  # one for each other running vCPU in each shootdown

    @property
    def ipis(self) -> float:
        """Per operation, if each request takes one IPI."""
        return (self.events + self.remote_flushes) / self.operations


def demand(profile: dict[str, Any], vcpus_to_flush: int, elf: Path) -> Demand:
    """From a profile of Xenolith, as `tlbcpu/bench --profile` writes them."""
    if not elf.is_file():
        raise host.Failure(f"{elf} is missing; its symbols are needed to count Linux's events")
    operations = profile["operations"]
    events = symbols.calls(elf, SEND_FUNCTION, profile["rows"])
    return Demand(operations, events, vcpus_to_flush * operations)


def allowed(xens: float, asked: Demand) -> float:
    """Per operation: as many as Xen took, or one for each of Linux's requests if that is more."""
    return max(xens, asked.ipis)
