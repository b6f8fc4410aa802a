"""Without dom0_mem=, dom0 starts with nearly all memory and gives up what its guests need."""

import re

import pytest

from testbed import Config
from tests.admin.administration import BARE, AdminTest


@pytest.mark.long
class Dom0Memory(AdminTest):
    # Scattering gives dom0 frames that its kernel does not know of, and xl would count them.
    config = Config(
        loader="qemu", cpus=1, scattered=False, base_xen_args="console=com1 xpti=true pcid=true"
    )

    def test_dom0_shrinks_by_itself_for_a_guest(self):
        before, free = self.listed("0").memory, int(self.machine.info()["free_memory"])
        self.start(memory=free + 128, **BARE).check("true")
        assert before - self.listed("0").memory == pytest.approx(128, abs=16)
        self.assert_clean_log(self.machine)

    def test_mem_set_and_mem_max_resize_dom0(self):
        self.wait_for_no_guest()
        for size in 640, 704:
            self.xl(f"mem-set 0 {size}")
            self.wait_for_memory("0", size)
        self.xl("mem-max 0 720")
        limit = (720 + 1) << 10  # xl adds a MiB of slack
        assert re.search(rf"Domain-0 .* {limit} ", self.machine.check("xentop -b -i 1"))
        self.assert_clean_log(self.machine)
