"""`make run`, as a user types it."""

import re
import subprocess

import pytest

from testbed import Config, host

BAD_SETTINGS = {
    "CMD=": "needs a terminal",
    "CPUS=two": "CPUS must be",
    "DEBIAN=11": "DEBIAN must be 12 or 13, not '11'",
    "LOADER=lilo": "LOADER must be",
    "QEMU=no-such-qemu": "no such emulator",
    "QEMU_ARGS=-no-such-option": "invalid option",
    "HYPERVISOR=no-such-image": "no such hypervisor",
}


def make_run(*settings):
    command = ["make", "-s", "-C", host.TOP, "run", f"HYPERVISOR={Config().hypervisor}", *settings]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)


class MakeRun:
    def test_command_sees_dom0_and_a_guest_under_xpti(self):
        done = make_run("CMD=xl list; xl dmesg; echo $HOME")
        assert done.returncode == 0, done.stderr
        assert re.search(r"\nDomain-0 .*\nguest ", done.stdout)
        assert "XPTI (64-bit PV only): Dom0 enabled, DomU enabled (with PCID)" in done.stdout
        assert done.stdout.endswith("\n/root\n")

    @pytest.mark.long
    def test_failed_command_fails_the_run(self):
        done = make_run("CMD=echo ran; false")
        assert done.returncode != 0
        assert done.stdout == "ran\n"

    @pytest.mark.parametrize("setting", BAD_SETTINGS)
    def test_bad_settings_are_named(self, setting):
        done = make_run("CMD=true", setting)
        assert done.returncode != 0
        assert BAD_SETTINGS[setting] in done.stderr
