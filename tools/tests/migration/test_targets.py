"""Many migrations in a row, and the size of the last round."""

import os
from dataclasses import replace

import pytest

from testbed import Guest, Machine
from testbed.testing import Case
from tests.migration.rig import BusyGuest, last_round, local_migration, small_host

MIGRATIONS = int(os.environ.get("MIGRATIONS") or 50)

# Greets like a receiver and throws the pages away, so that the guest stays where it is.
SINK = 'echo "xl migration receiver ready, send binary domain data."; exec cat >/dev/null'


@pytest.mark.migration
class Targets(Case):
    def test_busy_guest_survives_many_migrations_on_two_sticky_tlbs(self):
        with Machine(replace(small_host(self.name), cpus=2)) as machine:
            guest = BusyGuest(machine)
            guest.start()
            for number in range(1, MIGRATIONS + 1):
                machine.check(local_migration())
                guest.require_intact()
                print(f"    migration {number}: {last_round(machine)[0]} pages in the last round")

    def test_last_round_of_an_idle_guest_is_small_at_any_size(self):
        counts = []
        with Machine(replace(small_host(self.name), memory=3200)) as machine:
            for mib in (256, 2560):
                guest = Guest(machine, memory=mib).create()
                machine.run(local_migration(SINK))
                dirty, pages = last_round(machine)
                print(f"    {mib} MiB: {dirty} of {pages} pages in the last round")
                assert pages == mib * 256
                assert dirty < pages * 0.02
                counts.append(dirty)
                guest.destroy()
        # Two runs of one size differ by a few pages too.
        assert counts[1] < counts[0] * 1.25
