"""How many IPIs a load may take.

An event that Linux sends to another CPU takes an IPI.  How many it sends changes from run to run,
with the places where the emulated CPUs' turns end, so a bare comparison with Xen's IPIs would
judge Linux as well.  The events are therefore counted in each run's profile of ring 0.
"""

from pathlib import Path
from typing import Any

from testbed import host
from tlbcpu.benchmark import symbols

# Each runs once for an EVTCHNOP_send, and for nothing else that these loads do.
OUR_SEND = "port_send"
XENS_SEND = "evtchn_send"

# An event whose port is still pending merges with the one before, and takes no IPI.  How soon Linux
# clears a port depends on the turns too, so this share of Xen's merged events may arrive apart.
MERGES_LEFT_TO_CHANCE = 0.1


def our_events(profile: dict[str, Any], elf: Path) -> float:
    """Per operation.  The profile is one of those that `tlbcpu/bench --profile` writes."""
    if not elf.is_file():
        raise host.Failure(f"{elf} is missing; its symbols are needed to count Linux's events")
    return symbols.calls(elf, OUR_SEND, profile["rows"]) / int(profile["operations"])


def xens_events(profile: dict[str, Any], elf: Path) -> float:
    """Debian's symbols do not describe inlining, but Xen calls this function out of line."""
    return symbols.entries(elf, XENS_SEND, profile["rows"]) / int(profile["operations"])


def allowed(xens_ipis: float, events: float, events_on_xen: float) -> float:
    """Per operation: Xen's IPIs, and those that Linux's own timing can add."""
    further_events = max(0, events - events_on_xen)
    merged_on_xen = max(0, events_on_xen - xens_ipis)
    return xens_ipis + further_events + MERGES_LEFT_TO_CHANCE * merged_on_xen


def is_within(taken: float, limit: float) -> bool:
    """Both are whole counts divided by a number of operations, and so may be a last digit apart."""
    return round(taken - limit, 9) <= 0
