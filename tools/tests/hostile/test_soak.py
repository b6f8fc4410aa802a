"""Busy guests that swap hard are created, resized, migrated, switched and destroyed.

The host has two nodes, each a core with two threads and sticky TLBs, and only single free pages.
"""

import os
import random
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from testbed import Machine
from testbed.numa import numa_options
from testbed.testing import Case, kernel_complaints
from tests.migration.rig import (
    GUEST_MIB,
    BusyGuest,
    free_mib,
    local_migration,
    program,
    small_host,
)

MINUTES = float(os.environ.get("MINUTES") or 60)
STEPS_PER_LIFE = 12
SIZES = [GUEST_MIB, GUEST_MIB + 16, GUEST_MIB + 32]
SETTINGS = ["on", "off", "default"]
BALLOON = "/sys/devices/system/xen_memory/xen_memory0"
SWAP_DISK = "/var/lib/xen/swap.img"


def worn_host(name):
    small = small_host(name)
    return replace(
        small,
        cpus=4,
        memory=1024,
        scattered=True,  # which adds 512 MiB
        qemu_args=["-smp", "sockets=2,threads=2", *numa_options(([0, 1], 768), ([2, 3], 768))],
        xen_args="pv-l1tf=true dom0_max_vcpus=2",
        guest_files={
            **small.guest_files,
            "/swapper": program(Path(__file__).with_name("swapper.c")),
        },
    )


class SwappingGuest(BusyGuest):
    def start(self):
        disk = f"vdev=xvdb,format=raw,backendtype=phy,script=block-quick,target={SWAP_DISK}"
        self.settings["disk"].append(disk)
        self.machine.check(f"truncate -s {2 * GUEST_MIB}M {SWAP_DISK}")
        super().start()
        self.check("mkswap /dev/xvdb && swapon /dev/xvdb")
        # Short of memory, Linux's balloon would give up on its target after four tries.
        self.check(f"cd {BALLOON} && echo 0 >max_retry_count && echo 1 >max_schedule_delay")
        self.check(f"/swapper {GUEST_MIB} >>/losses 2>&1 &")

    def pages_swapped_in(self):
        self.check("pidof swapper")
        return int(self.check("grep pswpin /proc/vmstat").split()[1])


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
        guest = SwappingGuest(self.machine, maxmem=max(SIZES))
        guest.start()
        steps = [self.balloon, self.migrate, self.switch, self.switch]
        for step in self.random.choices(steps, k=STEPS_PER_LIFE):
            step()
            guest.require_intact()
            self.done[step.__name__] += 1
        swapped = guest.pages_swapped_in()
        assert swapped >> 8 > GUEST_MIB / 4, "the guest has hardly swapped"
        self.done["MiB swapped in"] += swapped >> 8
        guest.destroy()
        self.machine.run("pkill -x cat")  # the other end of the guest's connection
        self.done["guests"] += 1

    def test_nothing_is_lost(self):
        self.machine = self.cleanup.enter_context(Machine(worn_host(self.name)))
        self.random, self.done = random.Random(1), Counter()
        free_at_first = free_mib(self.machine)
        end = time.monotonic() + MINUTES * 60
        while time.monotonic() < end:
            self.one_life()
            print(f"    {dict(self.done)}", flush=True)
            assert free_mib(self.machine) == pytest.approx(free_at_first, abs=1)
            assert kernel_complaints(self.machine.check("dmesg -c")) == ""
