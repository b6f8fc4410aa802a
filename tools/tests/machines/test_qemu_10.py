"""Stock QEMU 10 as a second opinion on the platform code."""

import pytest

from testbed import emulator
from tests.boot.probing import BootTest

pytestmark = pytest.mark.long


class Probe(BootTest):
    def test_dom0_starts_with_every_feature_that_qemu_has(self):
        self.started(qemu=emulator.qemu_10(), board="q35", cpu="max", cpus=2)
