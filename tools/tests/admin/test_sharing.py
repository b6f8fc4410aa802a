"""Weights, caps and affinity, measured with the CPU times that xl reports, and CPU hotplug."""

import pytest

from testbed import Config, Guest
from tests.admin.administration import AdminTest

SAMPLE_SECONDS = 20
GUESTS = {"light": "10.0.0.2", "heavy": "10.0.0.3"}


@pytest.mark.long
class Sharing(AdminTest):
    """Two guests of two vCPUs each, on two CPUs."""

    config = Config(loader="qemu", xen_args="dom0_max_vcpus=1")

    @classmethod
    def prepare(cls):
        cls.guests = {name: Guest(cls.machine, name, disk=[], vif=[]).create() for name in GUESTS}

    def spin(self, name, vcpus=(0, 1)):
        for vcpu in vcpus:
            loop = f"taskset {1 << vcpu} sh -c 'while :; do :; done'"
            process = self.guests[name].check(f"{loop} </dev/null >/dev/null 2>&1 & echo $!")
            self.cleanup.callback(self.guests[name].check, f"kill {process}")

    def set_share(self, name, options):
        self.xl(f"sched-credit2 -d {name} {options}")
        self.cleanup.callback(self.xl, f"sched-credit2 -d {name} -w 256 -c 0")

    def pin(self, name, cpus):
        self.xl(f"vcpu-pin {name} all {cpus}")
        self.cleanup.callback(self.xl, f"vcpu-pin {name} all all")

    def usage(self):
        """Each domain's use of CPU time over a while, in percent of one CPU."""
        lines = self.machine.check(f"xentop -b -i 2 -d {SAMPLE_SECONDS}").splitlines()
        usage = {line.split()[0]: float(line.split()[3]) for line in lines[-3:]}
        print(f"    CPU use: {usage}")
        return usage

    def test_weights_of_1_and_2_hold_with_twice_as_many_busy_vcpus_as_cpus(self):
        self.set_share("heavy", "-w 512")
        assert self.xl("sched-credit2 -d heavy").split()[-2:] == ["512", "0"]
        for name in GUESTS:
            self.spin(name)
        usage = self.usage()
        assert usage["heavy"] / usage["light"] == pytest.approx(2, abs=0.2)
        assert sum(usage.values()) == pytest.approx(200, abs=10)

    def test_cap_of_25_holds_on_an_idle_host_and_on_a_busy_one(self):
        self.spin("light")
        self.set_share("light", "-c 25")
        assert self.usage()["light"] == pytest.approx(25, abs=2.5)
        self.spin("heavy")
        assert self.usage()["light"] == pytest.approx(25, abs=2.5)

    def test_busy_vcpus_keep_to_their_cpu_and_spread_once_they_may(self):
        self.spin("light")
        self.pin("light", "1")
        assert self.usage()["light"] == pytest.approx(100, abs=5)
        assert [row[3] for row in self.rows("vcpu-list light")] == ["1", "1"]
        self.xl("vcpu-pin light all all")
        assert self.usage()["light"] > 180

    def test_cpu_goes_offline_under_a_busy_guest_and_comes_back(self):
        self.spin("light")
        self.machine.check("xen-hptool cpu-offline 1")
        self.cleanup.callback(self.machine.run, "xen-hptool cpu-online 1")
        assert self.machine.info()["nr_cpus"] == "1"
        assert sum(self.usage().values()) == pytest.approx(100, abs=5)
        self.machine.check("xen-hptool cpu-online 1")
        assert self.machine.info()["nr_cpus"] == "2"
        assert self.usage()["light"] > 180
        self.assert_clean_log(self.machine)
