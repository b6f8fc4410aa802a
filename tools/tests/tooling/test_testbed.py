"""The testbed's own plumbing, with host processes in place of an emulator."""

import random

import pytest

from testbed import Failure, host, releases
from testbed.emulator import MONITOR
from testbed.serial import Serial
from testbed.shell import Shell
from testbed.testing import Case, kernel_complaints

pytestmark = pytest.mark.no_hypervisor


class LocalShell(Shell):
    timeout = 60

    def __init__(self, serial):
        self.serial = serial

    def take_console(self):
        pass


class Testbed(Case):
    def start(self, *command):
        serial = Serial(list(command), self.scratch, self.scratch / "log", echo=False)
        self.cleanup.callback(serial.close)
        return serial

    def test_any_text_survives_the_way_there_and_back(self):
        (self.scratch / "busybox").write_text('#!/bin/sh\nexec "$@"\n')
        (self.scratch / "busybox").chmod(0o755)
        serve = host.HERE / "files/serve"
        shell = LocalShell(self.start("env", f"PATH={self.scratch}:/usr/bin", serve, "local"))
        pieces = ["(XEN) ", "[ 1.5] ", "\n", "\\", "\\0", "@more", "é", "$x", "%s", "7", " "]
        generator = random.Random(1)
        for status in range(8):
            text = "".join(generator.choices(pieces, k=status * 20))
            assert shell.run(f"printf %s '{text}'; exit {status}") == (status, text)

    def test_messages_in_the_middle_of_a_reply_are_skipped(self):
        serial = self.start("printf", "fi(XEN) x\\r\\nrst[  1.25] y\\n second")
        serial.expect("first", 60, messages=False)
        assert serial.expect("(?s).*second", 60)[0] == "[  1.25] y\n second"

    def test_character_may_arrive_in_two_parts(self):
        serial = self.start("sh", "-c", r"printf 'caf\303'; read go; printf '\251.'")
        serial.expect("caf", 60)
        serial.send(b"\n")
        assert serial.expect(r".*\.", 60)[0] == "é."

    def test_monitor_waits_for_the_emulator_to_start(self):
        emulator = f"qemu-system-x86_64 -machine none -display none {' '.join(MONITOR)}"
        host.install(["qemu-system-x86"])
        serial = self.start("sh", "-c", f"sleep 0.2; exec {emulator}")
        assert "VM status" in serial.monitor("info status")

    def test_crash_ends_the_wait_and_shows_the_log(self):
        serial = self.start("sh", "-c", "echo why; echo '(XEN) Panic on CPU 0:'; exec sleep 600")
        with pytest.raises(Failure, match="(?s)crashed.*\nwhy\n"):
            serial.expect("never", 60)

    def test_cause_of_a_crash_may_come_a_moment_later(self):
        serial = self.start("sh", "-c", "echo '(XEN) Panic on CPU 0:'; sleep 0.2; echo cause")
        assert serial.expect("cause", 60)

    def test_hang_shows_the_log(self):
        serial = self.start("sh", "-c", "echo last words; exec sleep 600")
        serial.expect("last", 60)
        with pytest.raises(Failure, match="(?s)after 0 s.*\nlast words"):
            serial.expect("never", 0)

    def test_interrupted_build_leaves_nothing_in_the_cache(self, monkeypatch):
        def interrupted(folder):
            (folder / "half").touch()
            raise KeyboardInterrupt

        monkeypatch.setattr(host, "CACHE", self.scratch)
        monkeypatch.setattr(host, "say", lambda text: None)
        with pytest.raises(KeyboardInterrupt):
            host.cached("entry", "Building", interrupted)
        assert [path.name for path in self.scratch.iterdir()] == ["entry.lock"]
        entry = host.cached("entry", "Building", lambda folder: (folder / "whole").touch())
        assert [path.name for path in entry.iterdir()] == ["whole"]


class KernelComplaints:
    def warning(self, place, caller):
        return f"WARNING: CPU: 0 PID: 16 at {place}\nCall Trace:\n {caller}\n---[ end trace 0 ]\n"

    def test_only_early_random_numbers_are_excused(self):
        excused = self.warning("ktime_get_seconds+0x1b", "crng_make_state+0x2c")
        assert kernel_complaints(f"booted\n{excused}{excused}") == ""
        for other in (
            self.warning("ktime_get_seconds+0x1b", "run_timers+0x2c"),
            self.warning("xen_mc_flush+0x1b", "crng_make_state+0x2c"),
            "BUG: soft lockup\n",
        ):
            assert kernel_complaints(f"booted\n{other}{excused}").startswith(other)
            assert kernel_complaints(excused + other) == other


class Releases:
    @pytest.fixture(autouse=True)
    def on_debian_13(self, monkeypatch):
        self.system = {"ID": "debian", "VERSION_ID": "13", "PRETTY_NAME": "Some system"}
        monkeypatch.setattr(releases.platform, "freedesktop_os_release", lambda: self.system)
        monkeypatch.setenv("DEBIAN", "")

    def test_default_is_the_release_of_the_host(self):
        assert releases.choose().codename == "trixie"
        self.system["VERSION_ID"] = "12"
        assert releases.choose().codename == "bookworm"

    def test_variable_overrides_the_host_and_a_number_overrides_both(self, monkeypatch):
        monkeypatch.setenv("DEBIAN", " 12 ")
        assert releases.choose().xen_version == "4.17"
        assert releases.choose(13).xen_version == "4.20"

    @pytest.mark.parametrize("name", ["11", "14", "trixie"])
    def test_another_release_is_refused_with_the_choices(self, monkeypatch, name):
        monkeypatch.setenv("DEBIAN", name)
        with pytest.raises(Failure, match=f"DEBIAN must be 12 or 13, not '{name}'"):
            releases.choose()

    def test_another_host_is_asked_to_choose(self):
        del self.system["VERSION_ID"]
        with pytest.raises(Failure, match="runs Some system; set DEBIAN to 12 or 13"):
            releases.choose()
