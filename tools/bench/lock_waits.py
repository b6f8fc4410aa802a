"""How long a batch of grant copies waits for a guest's locks, as the host test `test_waits` finds.

The emulator cannot tell: a CPU that spins there gives the others whole turns, of any length.  The
race harness runs four CPUs in step, but it runs only Xenolith's own source.
"""

import re
import subprocess
from dataclasses import dataclass

from testbed import host

HOST_TESTS = host.TOP / "tools/tests/host"
PROGRAM = "test_waits"
TEST = "a_busy_guest_does_not_stall_grant_copies"
LINE = re.compile(r"^(.+): +dom0's batch +(\d+), longest entry +(\d+)$", re.MULTILINE)


@dataclass(frozen=True)
class Waits:
    """In the cycles that the hypervisor charges to its work budget."""

    idle: int
    pinning: int
    worst: int
    longest_entry: int


def measure() -> Waits:
    with host.step(f"Building {PROGRAM}", quiet_seconds=2):
        host.call("make", "-C", HOST_TESTS, f"BUILD={host.BUILD}", f"ONLY={PROGRAM}")
    done = subprocess.run([host.BUILD / "host" / PROGRAM, TEST], capture_output=True, text=True)
    if done.returncode:
        raise host.Failure(f"{PROGRAM} failed:\n{done.stdout}{done.stderr}")
    lines = LINE.findall(done.stdout)
    batches = {guest: int(batch) for guest, batch, _ in lines}
    return Waits(
        idle=batches["An idle guest"],
        pinning=batches["Three do"],
        worst=max(batches.values()),
        longest_entry=max(int(entry) for _, _, entry in lines),
    )
