"""A host whose free memory is all single frames does all that a fresh one does."""

import re
from dataclasses import replace

import pytest

from testbed import Machine
from tests.migration.rig import BusyGuest, local_migration, small_host


def grant_frames(machine: Machine) -> int:
    """Of the newest domain."""
    log = machine.check("xl debug-keys g && xl dmesg")
    return int(re.findall(r"version 1, (\d+) of \d+ frames", log)[-1])


@pytest.mark.long
def test_guest_is_created_grows_its_grant_table_and_migrates():
    with Machine(replace(small_host("scattered"), memory=832, scattered=True)) as machine:
        guest = BusyGuest(machine, vcpus=1)
        guest.start()
        before = grant_frames(machine)

        machine.check("xl network-attach guest bridge=xenbr0 script=vif-quick")
        guest.check("until ip link set eth1 up; do sleep 0.3; done")
        assert grant_frames(machine) > before

        machine.check(local_migration())
        guest.require_intact()
