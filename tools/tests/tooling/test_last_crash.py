"""xenolithctl last-crash, with a folder in place of the hypervisor."""

import json

import pytest

from tests.tooling import test_xenolithctl

pytestmark = pytest.mark.no_hypervisor
setup_module = test_xenolithctl.setup_module


class LastCrash(test_xenolithctl.OnFiles):
    def record(self, ending, time=0, log=""):
        for name, value in {"ending": ending, "time": time, "log": log}.items():
            self.put(f"last-crash/{name}", str(value))

    def test_crash_is_shown_with_its_time_and_log(self):
        log = '(XEN) Panic on CPU 0:\n(XEN) "a" \\ b\n'
        self.record("crash", 86400, log)
        date = "1970-01-02T00:00:00Z"
        assert self.ctl("last-crash") == (
            f"The last boot ended in a crash.\nIts last line was logged at {date}.\n\n{log}"
        )
        shown = json.loads(self.ctl("last-crash", "--json"))
        assert shown == {"ending": "crash", "time": date, "log": log}

    @pytest.mark.parametrize("ending, words", [("none", "no record"), ("damaged", "checksum")])
    def test_lack_of_a_record_is_said(self, ending, words):
        self.record(ending)
        (line,) = self.ctl("last-crash").splitlines()
        assert words in line
        shown = json.loads(self.ctl("-j", "last-crash"))
        assert shown == {"ending": ending, "time": None, "log": None}

    def test_older_hypervisor_and_guest_are_told_why_not(self):
        self.ctl("last-crash", status=1, complaint="keeps no crash record")
        self.put("platform", "2 0 0")
        self.ctl("last-crash", status=1, complaint="only in dom0")
