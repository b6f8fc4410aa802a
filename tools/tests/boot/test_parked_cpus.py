"""CPUs that boot options leave unused are started all the same, and survive what is broadcast."""

import pytest

from tests.boot.probing import TIMEOUT, BootTest

TWO_CORES = ["-accel", "tcg,thread=single", "-smp", "4,cores=2,threads=2"]

# An uncorrected error that nothing has consumed, with a restartable instruction pointer.
BROADCAST = "mce -b 0 2 0xb100000000000000 5 0 0"
REPORT = "Machine check on CPU 0"


class Parking(BootTest):
    def waiting(self, options):
        serial = self.power_on(f"dom0_mem=16M {options}", None, "WAIT", TWO_CORES, cpu="Haswell")
        serial.expect("probe: done=1", TIMEOUT)
        return serial

    @pytest.mark.parametrize("option, parked", [("smt=0", 2), ("nosmp", 3), ("maxcpus=3", 1)])
    def test_a_broadcast_machine_check_and_an_nmi_leave_the_host_up(self, option, parked):
        serial = self.waiting(option)
        assert f"Parked {parked} CPU" in serial.text
        assert f"probe: vcpus={4 - parked}" in serial.text
        serial.monitor(BROADCAST)
        serial.expect(REPORT, TIMEOUT)
        serial.monitor("nmi")
        serial.expect("gets the machine.s NMI", TIMEOUT)

        # A CPU that had not finished with the first would shut down at the second.
        for _ in serial.watch(TIMEOUT):
            if "HLT=0" not in serial.monitor("info registers -a"):
                break
        serial.monitor(BROADCAST)
        serial.expect(REPORT, TIMEOUT)

    def test_without_parking_it_resets_the_host(self):
        serial = self.waiting("smt=0 park-cpus=0")
        assert "Parked" not in serial.text
        serial.monitor(BROADCAST)
        serial.wait_for_exit(TIMEOUT)
        assert "Panic" not in serial.text
