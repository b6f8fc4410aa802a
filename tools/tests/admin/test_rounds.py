"""Guests come and go many times, and leave nothing behind."""

import re

import pytest

from testbed import Config, Guest
from testbed.guest import DOM0_ADDRESS
from tests.admin.administration import PING, AdminTest, differs_from_xen

ROUNDS = 50
FIRST_USE_KIB = 32  # dom0's own tables of grant mappings and ports grow with its first guest
FRAME_KIB = 4
MOST_MAPTRACK_FRAMES = 8  # for one disk and one network card, with their rings full
WRITE = "dd if=/dev/zero of=/dev/xvda bs=1M count=1 oflag=direct"
TRAFFIC = f"(while {WRITE}; do :; done & ping -i 0.2 {DOM0_ADDRESS} &) </dev/null >/dev/null 2>&1"


@pytest.mark.long
@differs_from_xen
class Rounds(AdminTest):
    config = Config(loader="qemu", cpus=1, linux_args="norandmaps")

    def memory(self):
        """The KiB that are free, and those of dom0: finer than the MiB of `xl info`.

        dom0's table of grant mappings counts as free.  It grows to the most that were ever in use
        at once, which any round may be the first to reach.
        """
        self.wait_for_no_guest()
        log = self.xl("dmesg -c >/dev/null; xl debug-keys mg; xl dmesg")
        frames = int(re.search(r" 0 mappings of grants, in (\d+) of", log)[1])
        assert frames <= MOST_MAPTRACK_FRAMES
        free = int(re.search(r"(\d+) KiB free", log)[1]) + frames * FRAME_KIB
        return free, int(re.search(r"d0: (\d+) KiB", log)[1])

    def one_round(self):
        """The guest is destroyed while its disk and its network card are in use."""
        guest = Guest(self.machine, vcpus=1).create()
        guest.check(f"{WRITE} && {PING} && {TRAFFIC}")
        guest.destroy()

    def test_free_memory_is_what_it_was(self):
        at_first = self.memory()
        history = []
        for _ in range(ROUNDS):
            self.one_round()
            history.append(self.memory())
        print(f"    KiB free and in dom0: {at_first} at first, then {sorted(set(history))}")
        assert set(history) == {history[0]}
        assert history[0][0] == pytest.approx(at_first[0], abs=FIRST_USE_KIB)
        assert history[0][1] == at_first[1]
        assert self.machine.domains() == ["Domain-0"]
        self.assert_clean_log(self.machine)
