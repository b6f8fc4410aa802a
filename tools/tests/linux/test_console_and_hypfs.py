"""Debian's tools read and write hypfs, and press debug keys.  dom0 uses two-level events here."""

import re

from testbed import Config
from testbed.testing import MachineTest

SWITCH = b"\x01\x01\x01"


class ConsoleAndHypfs(MachineTest):
    config = Config(loader="qemu", cpus=1, linux_args="xen.fifo_events=0")

    def test_buildinfo_agrees_with_xl_info(self):
        tree = self.machine.check("xenhypfs tree")
        assert re.search(r"buildinfo/[\s\S]*compile_by", tree)
        for part in ("major", "minor", "extra"):
            value = self.machine.check(f"xenhypfs cat /buildinfo/version/{part}")
            assert value.strip() == self.machine.info()[f"xen_{part}"]

    def test_parameters_take_good_values_only(self):
        self.machine.check("xl set-parameters 'loglvl=info/all gnttab_max_frames=32'")
        for bad in ("loglvl=loud", "gnttab_max_frames=0", "nothing=1"):
            assert self.machine.run(f"xl set-parameters {bad}")[0] != 0
        values = "xenhypfs cat /params/loglvl; xenhypfs cat /params/gnttab_max_frames"
        assert self.machine.check(values).split() == ["info/all", "32"]

    def test_debug_keys_write_to_the_ring(self):
        expected = {
            "h": "show event channels",
            "q": "Domain 0",
            "d": "d0v0",
            "m": "KiB free",
            "r": "CPU 0",
            "e": "two-level events",
            "g": "grant",
        }
        for key, text in expected.items():
            self.machine.check(f"xl dmesg -c >/dev/null; xl debug-keys {key}")
            log = self.machine.check("xl dmesg | cut -c7-")
            assert log.startswith(f"'{key}' pressed"), log
            assert text in log

    def test_three_ctrl_a_switch_the_serial_line_and_back(self):
        self.machine.serial.send(SWITCH + b"m" + SWITCH)
        self.machine.serial.expect(r"KiB free[\s\S]*Serial input to DOM0.*\n", timeout=30)
        assert self.machine.check("echo back") == "back\n"
