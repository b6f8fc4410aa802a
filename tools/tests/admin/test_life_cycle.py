"""How a guest starts and ends: boot loaders, reboots, crashes and watchdogs."""

import pytest

from testbed import Config, Guest, releases
from testbed.guest import LINUX_ARGS
from tests.admin.administration import BARE, AdminTest

CRASH = "echo c >/proc/sysrq-trigger"
WATCHDOG_SECONDS = 10
BOOT_DISK = "/var/lib/xen/boot.img"
GRUB_MENU = f"""set timeout=0
menuentry 'Debian' {{
    linux /boot/vmlinuz {LINUX_ARGS} NAME=guest from-the-disk
    initrd /boot/initrd
}}
"""


@pytest.mark.long
class Endings(AdminTest):
    config = Config(loader="qemu", cpus=1, guest_modules=["xen_wdt"])

    def start(self, **settings):
        self.cleanup.callback(self.wait_for_no_guest)
        return super().start(**BARE, **settings)

    def end(self, guest, command):
        """Run a command that ends the guest, once the console is ours again."""
        guest.check(f"(sleep 3; {command}) </dev/null >/dev/null 2>&1 &")

    def assert_restarts(self, guest, old_id):
        new = f"xl list guest | grep -Ev '^guest +{old_id} ' | grep -q '^guest .* [r-][b-]---- '"
        self.wait_until(self.machine, new)
        guest.wait_for_boot()
        assert self.machine.domains() == ["Domain-0", "guest"]

    def reason(self):
        """The shutdown reason of a guest that is preserved, once it has one."""
        self.wait_until(self.machine, "xl list | grep -q '^guest.* ---s'")
        return self.rows("list -v")[1][7]

    def test_guest_restarts_after_xl_reboot_and_after_a_crash(self):
        guest = self.start(on_crash="restart")
        domain = self.listed().id
        self.xl("reboot guest")
        self.assert_restarts(guest, domain)
        domain = self.listed().id
        self.end(guest, CRASH)
        self.assert_restarts(guest, domain)
        guest.shutdown()

    def test_on_crash_dumps_the_core(self):
        self.machine.check("mkdir -p /var/lib/xen/dump")
        self.end(self.start(on_crash="coredump-destroy"), CRASH)
        self.wait_for_no_guest()
        self.machine.check("grep -qF 'sysrq triggered crash' /var/lib/xen/dump/guest")

    def test_on_reboot_destroys(self):
        self.end(self.start(on_reboot="destroy"), "reboot -f")
        self.wait_for_no_guest()
        assert "Action for shutdown reason code 1 is destroy" in self.xl_log()

    def test_on_watchdog_preserves_a_guest_that_stops_feeding_it(self):
        guest = self.start(on_watchdog="preserve")
        guest.check(f"watchdog -T {WATCHDOG_SECONDS} -t 1 /dev/watchdog")
        guest.check(f"sleep {2 * WATCHDOG_SECONDS}; killall -STOP watchdog")
        assert self.reason() == "4"
        assert "Watchdog timer fired for domain" in self.xl("dmesg")

    def xl_log(self):
        return self.machine.check("cat /var/log/xen/xl-guest.log")


@pytest.mark.long
class BootLoaders(AdminTest):
    """Both read GRUB's menu and Debian's kernel from the guest's disk."""

    config = Config(loader="qemu", cpus=1, files={"/tree/boot/grub/grub.cfg": GRUB_MENU})

    def assert_boots_from_disk(self, shipped, **loader):
        kernel = "/boot/vmlinuz-*" if shipped else "/boot/vmlinux"
        self.machine.check(
            f"cp {kernel} /tree/boot/vmlinuz && cp /testbed/guest-initrd /tree/boot/initrd"
            f" && mke2fs -qF -t ext4 -d /tree {BOOT_DISK} 96M"
        )
        disk = f"vdev=xvda,script=block-quick,target={BOOT_DISK}"
        guest = Guest(self.machine, memory=256, vcpus=1, disk=[disk], vif=[])
        for key in "kernel", "ramdisk", "extra":
            del guest.settings[key]
        guest.settings |= loader
        self.cleanup.callback(self.machine.run, "xl destroy guest")
        assert "from-the-disk" in guest.create().check("cat /proc/cmdline")
        self.assert_clean_log(guest)

    def test_pvgrub2(self):
        # Debian 13's pvgrub2 cannot unpack its own kernel's zstd, on Xen either.
        shipped = releases.choose().number == 12
        self.assert_boots_from_disk(shipped, kernel="/usr/lib/grub-xen/grub-x86_64-xen.bin")

    def test_pygrub(self):
        self.machine.check("modprobe xen-blkfront")  # xl attaches the disk to dom0 first
        self.assert_boots_from_disk(shipped=True, bootloader="pygrub")


@pytest.mark.long
class HostWatchdog(AdminTest):
    config = Config(loader="qemu", cpus=1)

    def test_host_resets_once_the_daemon_stops(self):
        self.machine.check(f"xenwatchdogd {WATCHDOG_SECONDS} 1; sleep {2 * WATCHDOG_SECONDS}")
        self.machine.launch("pkill -STOP -x xenwatchdogd")
        log = self.machine.serial.wait_for_exit(self.config.timeout)
        assert "Hardware Dom0 shutdown: watchdog rebooting machine" in log
