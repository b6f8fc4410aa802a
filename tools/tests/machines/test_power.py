"""Debian's xen-acpi-processor reads made-up firmware tables, and its xenpm drives the result.

The emulator's log tells what reached the CPU's registers.
"""

import json
import re

import pytest

from testbed import Config, host
from testbed.testing import MachineTest

pytestmark = pytest.mark.long

# As real firmware does, it offers MWAIT's states only to a system that says it can use them.
PROCESSOR = """
    External (\\_SB.CPUS.NAME, ProcessorObj)
    Scope (\\_SB.CPUS.NAME) {
        Name (CAPS, 0)
        Method (_PDC, 1) {
            CreateDWordField (Arg0, 8, BITS)
            CAPS = BITS
        }
        Name (_PPC, 0)
        Name (_PCT, Package () {
            ResourceTemplate () { Register (FFixedHW, 0, 0, 0) },
            ResourceTemplate () { Register (FFixedHW, 0, 0, 0) }
        })
        Name (_PSS, Package () {
            Package () { 2400, 90000, 10, 10, 0x1800, 0x1800 },
            Package () { 1800, 60000, 10, 10, 0x1200, 0x1200 },
            Package () { 1200, 30000, 10, 10, 0x0c00, 0x0c00 }
        })
        Name (_PSD, Package () { Package () { 5, 0, 0, 0xfe, 2 } })
        Method (_CST) {
            If (!(CAPS & 0x200)) { Return (Package () { 0 }) }
            Return (Package () {
                3,
                Package () { ResourceTemplate () { Register (FFixedHW, 1, 2, 0x00, 1) }, 1, 1, 9 },
                Package () { ResourceTemplate () { Register (FFixedHW, 1, 2, 0x10, 1) }, 2, 40, 5 },
                Package () { ResourceTemplate () { Register (FFixedHW, 1, 2, 0x20, 1) }, 3, 99, 2 }
            })
        }
    }
"""
NO_TURBO = 1 << 32


class PowerTest(MachineTest):
    @classmethod
    def machine_with(cls, options, **more):
        folder = host.BUILD / "power"
        folder.mkdir(parents=True, exist_ok=True)
        body = "".join(PROCESSOR.replace("NAME", name) for name in ("C000", "C001"))
        source = folder / "table.asl"
        source.write_text(f'DefinitionBlock ("", "SSDT", 2, "TEST", "POWER", 1) {{{body}}}\n')
        host.install(["acpica-tools"])
        host.call("iasl", "-vs", source)
        cls.log = folder / f"{cls.__name__}.json"
        cls.log.unlink(missing_ok=True)
        arguments = ["-acpitable", f"file={source.with_suffix('.aml')}"]
        for option in ("power", *options):
            arguments += ["-global", f"tlbcpu.{option}=on"]
        return Config(
            loader="qemu",
            tlb_log=cls.log,
            qemu_args=arguments,
            xen_args="dom0_max_vcpus=1 dom0_vcpus_pin",
            **more,
        )

    def asked(self, name, cpu):
        lines = (line for line in self.log.read_text().splitlines() if '"power"' in line)
        records = map(json.loads, lines)
        return [record[name] for record in records if record["cpu"] == cpu and name in record]

    def xenpm(self, *commands):
        """xenpm exits with 0 after most failures, so its words must tell."""
        text = self.machine.check(" && ".join(f"xenpm {command} 2>&1" for command in commands))
        assert "failed" not in text.lower()
        return text

    def entries(self, cpu):
        text = self.xenpm(f"get-cpuidle-states {cpu}")
        return [int(count) for count in re.findall(r"transition \[ *(\d+)\]", text)]


class PStates(PowerTest):
    """With CPUID faulting, which hides MWAIT from Linux unless the hypervisor shows it."""

    @classmethod
    def configure(cls):
        return cls.machine_with(["cpuid-faulting"], debian=12)

    def test_1_nothing_changes_until_the_driver_is_loaded(self):
        assert not self.asked("mwait", 0) and not self.asked("perf_control", 0)
        log = self.machine.check("modprobe xen-acpi-processor && xl dmesg")
        assert "Idle: 3 states, down to C3" in log
        assert "Frequency: 3 P-states from 1200 to 2400 MHz, governor ondemand" in log

    def test_2_idle_cpus_sleep_deeply_and_slow_down(self):
        self.machine.check("sleep 1")
        assert 0x20 in self.asked("mwait", 0) and 0x20 in self.asked("mwait", 1)
        assert self.asked("perf_control", 1) == [0x1800, 0xC00]

    def test_3_a_cpu_with_no_work_is_never_woken(self):
        before = self.entries(1)
        self.machine.check("sleep 1")
        assert self.entries(1) == before and before[3] > 0

    def test_4_work_speeds_a_cpu_up(self):
        self.machine.check("sleep 0.5")
        latest = len(self.asked("perf_control", 0)) - 1
        self.machine.check("timeout 1 sh -c 'while :; do :; done'; sleep 0.5")
        assert {0x1800, 0xC00} <= set(self.asked("perf_control", 0)[latest:])

    def test_5_xenpm_sets_the_speed(self):
        self.xenpm("set-scaling-governor 1 userspace", "set-scaling-speed 1 1800000")
        text = self.xenpm("disable-turbo-mode 1", "get-cpufreq-para 1", "get-cpufreq-states 1")
        assert "2400000 *1800000 1200000" in text and re.search(r"\*P1 +\[1800 MHz\]", text)
        assert self.asked("perf_control", 1)[-1] == 0x1200 | NO_TURBO
        assert "average cpu frequency" in self.xenpm("get-cpufreq-average 1")
        assert "Avg freq" in self.xenpm("start 1")

    def test_6_xenpm_limits_the_depth(self):
        assert "C-state: C2" in self.xenpm("set-max-cstate 2", "get-cpuidle-states 0")
        before = self.entries(0)
        self.machine.check("sleep 0.5")
        after = self.entries(0)
        assert after[3] == before[3] and after[2] > before[2]


class HwpAndATimerThatStops(PowerTest):
    @classmethod
    def configure(cls):
        return cls.machine_with(["hwp", "timer-stops"], debian=13)

    def test_1_hwp_needs_nothing_from_dom0(self):
        assert self.asked("hwp_request", 0) == self.asked("hwp_request", 1) == [0x80002408]

    def test_2_timers_still_fire(self):
        log = self.machine.check("modprobe xen-acpi-processor && sleep 1 && xl dmesg")
        assert "only C1 while a timer is set" in log
        assert self.entries(0)[1] > 0 and self.asked("mwait", 1) == [0x20]

    def test_3_xenpm_sets_the_levels(self):
        text = self.xenpm("set-cpufreq-cppc 1 performance energy-perf:7", "get-cpufreq-para 1")
        assert "min [36] max [36] energy perf [7]" in text
        assert self.asked("hwp_request", 1)[-1] == 0x07002424
        assert not self.asked("perf_control", 1)
