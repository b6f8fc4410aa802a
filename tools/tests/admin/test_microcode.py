"""Debian's xen-ucode updates a running host that has CPUID faulting and parked CPUs."""

import pytest

from testbed import Config
from testbed.testing import MachineTest
from tests.admin.guest_software import program
from tests.boot.microcode_files import HASWELL, intel_update

HARDWARE = "-smp 4,cores=2,threads=2 -global tlbcpu.microcode=on -global tlbcpu.cpuid-faulting=on"


@pytest.mark.long
class LateMicrocode(MachineTest):
    debian = 12

    @classmethod
    def configure(cls):
        files = {
            "/cpu_controls": program("cpu_controls"),
            "/new": intel_update(0x20) + intel_update(0x30),
            "/old": intel_update(0x20),
            "/foreign": intel_update(0x40, HASWELL + 1),
        }
        return Config(
            debian=cls.debian,
            loader="qemu",
            qemu_args=HARDWARE.split(),
            xen_args="smt=0 dom0_max_vcpus=1",
            files=files,
        )

    def mds(self):
        return self.machine.check("xenhypfs cat /isolation/weaknesses/mds").strip()

    def test_a_process_gets_the_hypervisors_cpuid_or_the_fault_that_it_asked_for(self):
        seen = self.machine.check("/cpu_controls").split()
        assert "hypervisor=XenVMMXenVMM" in seen and "faults=1" in seen

    def test_a_file_for_another_cpu_is_refused(self):
        status, text = self.machine.run("xen-ucode /foreign 2>&1")
        assert status == 1 and "No such file" in text

    def test_an_update_reaches_every_cpu_and_turns_verw_on(self):
        assert self.mds().startswith("open") and "verw=0" in self.machine.check("/cpu_controls")
        assert self.machine.check("xen-ucode /new") == ""
        assert self.mds() == "covered (VERW)" and "verw=1" in self.machine.check("/cpu_controls")
        assert "revision 0x30, updated from 0x1" in self.machine.check("xl dmesg")
        for file in "/new", "/old":
            assert "already up to date" in self.machine.check(f"xen-ucode {file}")
        self.assert_clean_log(self.machine)


class LateMicrocodeOnDebian13(LateMicrocode):
    debian = 13

    def test_force_loads_an_older_revision_and_the_tool_shows_it(self):
        self.machine.check("xen-ucode /new; xen-ucode --force /old")
        shown = "CPU signature 06-3c-01 (raw 0x000306c1) pf 0x1 revision 0x00000020\n"
        assert self.machine.check("xen-ucode --show-cpu-info") == shown
