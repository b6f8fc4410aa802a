"""`make run`, as a user types it."""

import subprocess
import unittest

from testbed import Config, host
from testbed.testing import suite


def make_run(*settings):
    command = ["make", "-s", "-C", host.TOP, "run", f"HYPERVISOR={Config().hypervisor}", *settings]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)


class MakeRun(unittest.TestCase):
    def test_command_sees_dom0_and_a_guest_under_xpti(self):
        done = make_run("CMD=xl list; xl dmesg; echo $HOME")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(done.stdout, r"\nDomain-0 .*\nguest ")
        self.assertIn("XPTI (64-bit PV only): Dom0 enabled, DomU enabled (with PCID)", done.stdout)
        self.assertTrue(done.stdout.endswith("\n/root\n"))

    @suite("long")
    def test_failed_command_fails_the_run(self):
        done = make_run("CMD=echo ran; false")
        self.assertNotEqual(done.returncode, 0)
        self.assertEqual(done.stdout, "ran\n")

    def test_bad_settings_are_named(self):
        for setting, cause in [
            ("CMD=", "needs a terminal"),
            ("CPUS=two", "CPUS must be"),
            ("LOADER=lilo", "LOADER must be"),
            ("QEMU=no-such-qemu", "no such emulator"),
            ("QEMU_ARGS=-no-such-option", "invalid option"),
            ("HYPERVISOR=no-such-image", "no such hypervisor"),
        ]:
            done = make_run("CMD=true", setting)
            self.assertNotEqual(done.returncode, 0, setting)
            self.assertIn(cause, done.stderr)
