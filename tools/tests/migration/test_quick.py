"""A busy guest is saved, restored and migrated live by stock xl, and loses nothing."""

from testbed.testing import MachineTest
from tests.migration.rig import BusyGuest, last_round, local_migration, small_host


class OneOfEach(MachineTest):
    @classmethod
    def configure(cls):
        return small_host(cls.__name__)

    @classmethod
    def prepare(cls):
        cls.guest = BusyGuest(cls.machine)
        cls.guest.start()

    def test_live_migration(self):
        self.machine.check(local_migration())
        self.guest.require_intact()
        dirty, pages = last_round(self.machine)
        assert dirty < pages / 10

    def test_save_and_restore(self):
        self.machine.check("xl save guest /var/tmp/image && ! xl domid guest")
        self.machine.check("xl restore /var/tmp/image")
        self.guest.require_intact()
