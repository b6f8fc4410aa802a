"""Busy guests are created, resized, migrated, switched and destroyed, on two sticky TLBs."""

import os
import random
import time
from collections import Counter
from dataclasses import replace

import pytest

from testbed import Machine
from testbed.testing import KERNEL_COMPLAINT, Case
from tests.migration.rig import GUEST_MIB, BusyGuest, free_mib, local_migration, small_host

MINUTES = float(os.environ.get("MINUTES") or 60)
STEPS_PER_LIFE = 12
SIZES = [GUEST_MIB, GUEST_MIB + 16, GUEST_MIB + 32]
SETTINGS = ["on", "off", "default"]


@pytest.mark.soak
class Soak(Case):
    def balloon(self):
        size = self.random.choice(SIZES)
        self.machine.check(f"xl mem-set guest {size}")
        self.machine.check(f"until xl list guest | grep -Eq '^guest +[0-9]+ +{size} '; do :; done")

    def migrate(self):
        self.machine.check(local_migration())

    def switch(self):
        domain = self.random.choice(["guest", "guest", "Domain-0"])
        xpti, pcid = self.random.choices(SETTINGS, k=2)
        self.machine.check(f"xenolithctl set {domain} xpti={xpti} pcid={pcid}")

    def one_life(self):
        guest = BusyGuest(self.machine, maxmem=max(SIZES))
        guest.start()
        steps = [self.balloon, self.migrate, self.switch, self.switch]
        for step in self.random.choices(steps, k=STEPS_PER_LIFE):
            step()
            guest.require_intact()
            self.done[step.__name__] += 1
        guest.destroy()
        self.machine.run("pkill -x cat")  # the other end of the guest's connection
        self.done["guests"] += 1

    def test_nothing_is_lost(self):
        self.machine = self.cleanup.enter_context(Machine(replace(small_host(self.name), cpus=2)))
        self.random, self.done = random.Random(1), Counter()
        free_at_first = free_mib(self.machine)
        end = time.monotonic() + MINUTES * 60
        while time.monotonic() < end:
            self.one_life()
            print(f"    {dict(self.done)}", flush=True)
            assert free_mib(self.machine) == pytest.approx(free_at_first, abs=1)
            assert KERNEL_COMPLAINT.search(self.machine.check("dmesg -c")) is None
