"""dom0 on the boards, firmware, devices and interrupts that people have, each kind once."""

import re
import time
from dataclasses import replace
from datetime import datetime

import pytest

from testbed import MORE_PACKAGES, Config, archives
from testbed.testing import MachineTest
from tests.admin.guest_software import program

CLOCKSOURCE = "/sys/devices/system/clocksource/clocksource0/current_clocksource"
VARIABLE = "/sys/firmware/efi/efivars/Probe-0b5e7a1c-52f3-4c1e-9d55-6f1f0c3a9e21"


def linked_cards(*cards):
    """Network cards that reach each other and nothing else."""
    options = []
    for number, card in enumerate(cards):
        options += ["-netdev", f"hubport,id=port{number},hubid=0"]
        options += ["-device", f"{card},netdev=port{number},romfile="]
    return options


class Hardware(MachineTest):
    def interrupts(self, kind, device):
        """How many interrupts of a kind dom0 has had from a device."""
        lines = self.machine.check("cat /proc/interrupts").splitlines()
        pattern = rf" *\d+:([ \d]+)xen-pirq +-{kind} +.*{device}"
        matches = [match for line in lines if (match := re.match(pattern, line))]
        return sum(int(count) for match in matches for count in match[1].split())

    def check_disk(self):
        self.machine.check(
            "head -c 1M /dev/urandom >/run/data && dd if=/run/data of=/data bs=64k oflag=direct"
            " && dd if=/data bs=64k iflag=direct | cmp - /run/data"
        )

    def ping_between_cards(self, *drivers):
        self.machine.check(
            f"modprobe -a {' '.join(drivers)} && ip netns add far && ip link set eth1 netns far"
            " && ip -n far address add 10.9.0.2/24 dev eth1 && ip -n far link set eth1 up"
            " && ip address add 10.9.0.1/24 dev eth0 && ip link set eth0 up"
            " && for try in $(seq 30); do busybox ping -c 1 -W 1 10.9.0.2 && exit; done; false"
        )

    def check_time(self, command):
        before = time.time()
        seconds = datetime.fromisoformat(self.machine.check(command).strip()).timestamp()
        assert before - 3 < seconds < time.time() + 3, f"{seconds} at {before}"


@pytest.mark.long
class Q35ByUefi(Hardware):
    config = Config(
        board="q35,max-ram-below-4g=512M",
        firmware="uefi",
        disk_bus="nvme",
        packages=MORE_PACKAGES,
        xen_args="tsc=stable",
        qemu_args=["-smp", "threads=2", *linked_cards("e1000e", "virtio-net-pci")],
    )

    @classmethod
    def configure(cls):
        files = {f"/{name}": program(name) for name in ("clock", "firmware_time")}
        return replace(cls.config, files=files)

    @classmethod
    def prepare(cls):
        cls.machine.check("modprobe efivarfs && mount -t efivarfs efi /sys/firmware/efi/efivars")

    def test_memory_above_4_gib_is_used(self):
        assert int(self.machine.info()["total_memory"]) > 1000  # 512 are below

    def test_nvme_disk_uses_msix(self):
        self.check_disk()
        assert self.interrupts("msi-x", "nvme0q[1-9]") > 0

    def test_network_cards_use_msix(self):
        self.ping_between_cards("e1000e", "virtio_net")
        assert self.interrupts("msi-x", "eth0-rx") > 0
        assert self.interrupts("msi-x", r"virtio\d-input") > 0

    def test_variable_is_stored_and_deleted(self):
        self.machine.check(rf"printf '\7\0\0\0kept' >{VARIABLE}")
        self.machine.check("umount /sys/firmware/efi/efivars")
        self.machine.check("mount -t efivarfs efi /sys/firmware/efi/efivars")
        assert self.machine.check(f"cat {VARIABLE}")[4:] == "kept"
        self.machine.check(f"chattr -i {VARIABLE} && rm {VARIABLE}")

    def test_efibootmgr_chooses_the_next_boot(self):
        self.machine.check("efibootmgr --bootnext 0")
        assert "BootNext: 0000" in self.machine.check("efibootmgr")

    def test_grub_install_adds_a_boot_entry(self):
        """It takes over the disk that the machine was booted from."""
        self.machine.check(
            "echo type=U | sfdisk --label gpt --wipe always /dev/vdb && mkfs.vfat /dev/vdb1"
            " && mount /dev/vdb1 /mnt && grub-install --efi-directory=/mnt --boot-directory=/mnt"
            " --bootloader-id=trial --install-modules=normal --fonts= --locales="
        )
        entry = r"Boot\w{4}\* trial\s+HD\(1,GPT,.*grubx64.efi"
        assert re.search(entry, self.machine.check("efibootmgr -v"))

    def test_wall_clock_and_the_firmwares_are_right(self):
        self.check_time("date -Iseconds")
        self.check_time("/firmware_time")

    def test_idle_cpus_halt(self):
        deadline = time.monotonic() + 60
        while self.machine.serial.monitor("info registers -a").count("HLT=1") < 2:
            assert time.monotonic() < deadline
            time.sleep(0.1)

    def test_stable_tsc_needs_no_system_call(self):
        for source in "xen", "tsc":
            self.machine.check(f"echo {source} >{CLOCKSOURCE} && grep -x {source} {CLOCKSOURCE}")
            assert "clock_gettime(" not in self.machine.check("strace -e clock_gettime date")
            assert self.machine.run("/clock") == (0, "2 CPUs\n")

    def test_cpu_goes_offline_and_comes_back(self):
        assert self.machine.info()["threads_per_core"] == "2"
        for offline, online in ("cpu-offline 1", "cpu-online 1"), ("smt-disable", "smt-enable"):
            self.machine.check(f"xen-hptool {offline}")
            assert self.machine.info()["nr_cpus"] == "1"
            self.check_disk()
            self.machine.check(f"xen-hptool {online}")
            assert self.machine.info()["nr_cpus"] == "2"
        self.machine.check("xl vcpu-pin 0 all 1")
        self.check_disk()
        self.machine.check("xl vcpu-pin 0 all all")
        assert self.machine.run("xen-hptool cpu-offline 0").status != 0

    def test_suspend_is_refused(self):
        self.machine.run("echo deep >/sys/power/mem_sleep && echo mem >/sys/power/state")
        assert "host suspend (ACPI S3) is not supported" in self.machine.check("xl dmesg")

    def test_zz_log_is_clean_and_power_goes_off(self):
        self.assert_clean_log(self.machine)
        self.machine.power_off()
        assert "Entering ACPI S5 state" in self.machine.serial.text


@pytest.mark.long
class SparsePc(Hardware):
    """No PIT, no HPET, and no serial port for the hypervisor: dom0 drives the one at COM2."""

    config = Config(
        board="pc,pit=off,hpet=off",
        loader="multiboot",
        disk_bus="ahci",
        reboots=True,
        linux_args="console=ttyS1,115200",
        qemu_args=[
            *"-global isa-serial.iobase=0x2f8 -global isa-serial.irq=3".split(),
            *"-smp 1,maxcpus=6,sockets=2,cores=3 -device".split(),
            "Haswell-noTSX-x86_64-cpu,socket-id=1,core-id=2,thread-id=0",
            *linked_cards("e1000", "virtio-net-pci,vectors=0"),
        ],
    )

    @classmethod
    def configure(cls):
        init = (archives.FILES / "dom0-init").read_text().replace("hvc0", "ttyS1")
        return replace(cls.config, files={"/testbed/init": init, "/clock": program("clock")})

    def inject(self, command, log_line):
        self.machine.serial.monitor(command)
        self.machine.check(f"until xl dmesg | grep -q '{log_line}'; do sleep 1; done", 120)

    def test_cpu_with_a_sparse_apic_id_runs(self):
        assert re.search(r"\n +1: +2 +1 +0\n", self.machine.check("xl info -n"))
        self.machine.check("xl vcpu-pin 0 all 1")
        self.check_disk()
        self.machine.check("xl debug-keys i && xl vcpu-pin 0 all all")
        assert "MSI, CPU 1" in self.machine.check("xl dmesg")

    def test_ahci_disk_uses_msi(self):
        self.check_disk()
        assert self.interrupts("msi", "ahci") > 0

    def test_network_cards_use_level_interrupts(self):
        self.ping_between_cards("e1000", "virtio_net")
        assert self.interrupts("ioapic-level", "eth0") > 0
        assert self.interrupts("ioapic-level", "virtio") > 0

    def test_serial_port_uses_an_edge_interrupt(self):
        assert self.interrupts("ioapic-edge", "ttyS1") > 0

    def test_wall_clock_is_right(self):
        self.check_time("date -Iseconds")

    def test_time_never_runs_backwards_with_an_unstable_tsc(self):
        assert "not known to be stable" in self.machine.check("xl dmesg")
        assert self.machine.run("/clock") == (0, "2 CPUs\n")

    def test_machine_checks_are_logged(self):
        self.inject("mce 0 1 0x9400000000000000 0 0x1234000 0", "CPU 0, bank 1: corrected")
        self.inject("mce 0 2 0xb500000000000000 5 0x5678000 0", "CPU 0, bank 2: uncorrected")

    def test_nmi_reaches_dom0(self):
        self.inject("nmi", "gets the machine.s NMI")
        assert "NMI received" in self.machine.check("dmesg")

    def test_zz_log_is_clean_and_the_machine_reboots(self):
        self.assert_clean_log(self.machine)
        self.machine.launch("reboot")
        self.machine.serial.expect("installing Xen timer for CPU 0", self.config.timeout)
