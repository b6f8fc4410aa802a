"""A busy guest is saved, restored and migrated live by stock xl, and loses no byte."""

import os
import re
import tempfile
from dataclasses import replace
from pathlib import Path

from testbed import Guest, host
from testbed.testing import MachineTest, suite

MIGRATIONS = int(os.environ.get("MIGRATIONS", 2))
GUEST_MIB = 160


@suite("migration")
class Migration(MachineTest):
    @classmethod
    def setUpClass(cls):
        churn = Path(cls.enterClassContext(tempfile.TemporaryDirectory())) / "churn"
        host.call("gcc", "-O2", "-static", "-o", churn, Path(__file__).with_name("churn.c"))
        cls.config = replace(cls.config, guest_files={"/churn": churn})
        super().setUpClass()
        cls.guest = Guest(cls.machine, memory=GUEST_MIB).create()
        cls.guest.check("/churn /tmp/rounds /dev/xvda >/tmp/churn.log 2>&1 &")

    def assert_guest_works(self):
        self.guest.check(
            "old=$(cat /tmp/rounds); "
            'while pidof churn && [ "$(cat /tmp/rounds)" -le $((old + 2)) ]; do sleep 1; done'
        )
        self.assertEqual(self.guest.check("cat /tmp/churn.log; pidof churn >/dev/null"), "")
        self.guest.check("ping -c 1 -w 60 10.0.0.1")
        self.assert_clean_log(self.guest)

    def migrate(self):
        """The share of the guest's pages that were sent while it was stopped."""
        log = self.machine.check("xl migrate -s '' guest 'xl migrate-receive' && xl dmesg")
        dirty, pages = re.findall(r"(\d+) of (\d+) pages are dirty in the last round", log)[-1]
        print(f"    the last round sent {dirty} of {pages} pages")
        return int(dirty) / int(pages)

    def test_busy_guest_survives_live_migrations(self):
        for _ in range(MIGRATIONS):
            self.assertLess(self.migrate(), 0.25)
            self.assert_guest_works()

    def test_idle_guest_has_few_pages_in_the_last_round(self):
        self.guest.check("kill -STOP $(pidof churn)")
        share = self.migrate()
        self.guest.check("kill -CONT $(pidof churn)")
        self.assert_guest_works()
        self.assertLess(share, 0.02)

    def test_guest_survives_save_and_restore(self):
        self.machine.check("xl save guest /var/tmp/guest.img && xl restore /var/tmp/guest.img")
        self.machine.check("rm /var/tmp/guest.img")
        self.assert_guest_works()
