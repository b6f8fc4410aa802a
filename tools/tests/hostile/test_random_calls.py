"""Domains make a million random hypercalls beside a Linux guest that checks its own work."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from testbed import Machine, host
from testbed.testing import Case, kernel_complaints
from tests.migration.rig import BusyGuest, free_mib, program, small_host

BATCHES, CALLS_IN_BATCH = 10, 100_000
KERNEL = host.BUILD / "tests/pv/guest"


@pytest.mark.hostile
class RandomCalls(Case):
    def test_host_and_linux_neighbour_carry_on(self):
        host.call("make", "-C", host.TOP / "tools/tests/pv", f"BUILD={host.BUILD}")
        symbols = subprocess.check_output(["nm", KERNEL], text=True)
        entry = re.search(r"(\w+) . live_at_random", symbols)[1]
        lives = program(Path(__file__).with_name("lives.c"), "-lxenctrl", "-lxenguest")
        config = replace(small_host(self.name), files={"/lives": lives, "/kernel": KERNEL})
        machine = self.cleanup.enter_context(Machine(replace(config, xen_args="guest_loglvl=none")))
        neighbour = BusyGuest(machine)
        neighbour.start()
        free_at_first = free_mib(machine)

        # The calls often name these two: the neighbour's console ring, and an arbitrary frame.
        ring = machine.check("xenstore-read /local/domain/1/console/ring-ref").strip()
        for batch in range(BATCHES):
            arguments = f"0x{entry} {batch << 32} {CALLS_IN_BATCH} 0x20000 {ring}"
            print("   ", machine.check(f"/lives /kernel {arguments}"), end="", flush=True)
            neighbour.require_intact()
            assert free_mib(machine) == free_at_first
        assert machine.domains() == ["Domain-0", "guest"]
        assert kernel_complaints(machine.check("dmesg")) == ""
