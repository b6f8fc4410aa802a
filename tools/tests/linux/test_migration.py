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
        """The pages sent in each round."""
        log = self.machine.check("xl -vvv migrate -s '' guest 'xl migrate-receive' 2>&1")
        return [int(pages) for pages in re.findall(r"Frames[^:\n]*: 0/(\d+)", log)]

    def test_guest_survives_live_migrations(self):
        for _ in range(MIGRATIONS):
            rounds = self.migrate()
            print("    pages sent by round:", *rounds)
            self.assert_guest_works()
            self.assertGreater(len(rounds), 1)
            self.assertLess(rounds[-1], rounds[0] / 4)

    def test_guest_survives_save_and_restore(self):
        self.machine.check("xl save guest /var/tmp/guest.img && xl restore /var/tmp/guest.img")
        self.machine.check("rm /var/tmp/guest.img")
        self.assert_guest_works()
