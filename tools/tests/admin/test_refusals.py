"""What is not supported fails with an error, and leaves the host as it was."""

import pytest

from testbed import Config, Guest
from tests.admin.administration import BARE, AdminTest, differs_from_xen


@pytest.mark.long
class Refusals(AdminTest):
    config = Config(loader="qemu", cpus=1)

    def assert_not_created(self, error, logged=None, **settings):
        Guest(self.machine, **{**BARE, **settings}).write_config()
        free = self.machine.info()["free_memory"]
        self.xl("dmesg -c")
        self.cleanup.callback(self.machine.run, "xl destroy guest")
        assert error in self.refusal("xl create /etc/xen/guest.cfg")
        if logged:
            assert logged in self.xl("dmesg")
        self.wait_for_no_guest()
        assert self.machine.info()["free_memory"] == free
        assert self.machine.check("xenstore-list /local/domain") == "0\n"

    def test_hvm_guest(self):
        self.assert_not_created("neither hap nor shadow paging available", type="hvm")

    def test_pvh_guest(self):
        self.assert_not_created("neither hap nor shadow paging available", type="pvh")

    def test_32_bit_kernel(self):
        kernel = "/usr/lib/grub-xen/grub-i386-xen.bin"
        self.assert_not_created("xen-3.0-x86_32p not supported", kernel=kernel)

    def test_pci_passthrough(self):
        self.assert_not_created("passthrough not supported", pci=["00:01.1"])

    @differs_from_xen
    def test_ports_for_a_guest(self):
        logged = "only dom0 drives devices"
        self.assert_not_created("Operation not supported", logged, ioports=["2f8-2ff"])

    def test_guest_too_big_for_the_free_memory(self):
        free = int(self.machine.info()["free_memory"])
        for memory in free + 1, 1 << 20:
            self.assert_not_created("Out of memory", memory=memory)

    @differs_from_xen
    def test_pool_with_another_scheduler(self):
        self.refusal("""xl cpupool-create 'name="second"' 'cpus=[]' 'sched="rtds"'""")
        assert "its scheduler must be credit2" in self.xl("dmesg")
        assert [row[0] for row in self.rows("cpupool-list")] == ["Pool-0"]

    @differs_from_xen
    def test_suspend_of_the_host(self):
        self.machine.run("echo deep >/sys/power/mem_sleep && echo mem >/sys/power/state")
        assert "host suspend (ACPI S3) is not supported" in self.xl("dmesg")
        self.start(**BARE).check("true")
