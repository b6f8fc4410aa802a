"""Commands that look at a running guest, control it and resize it.  The tests share one boot."""

import json
import re

import pytest

from testbed import Config, Guest
from tests.admin.administration import PING, AdminTest

SPARE_DISK = "/var/lib/xen/spare.img"
UUID = "5a1e0d2c-7b34-4c58-9e61-0f8a2b3c4d5e"


class RunningGuest(AdminTest):
    config = Config(loader="qemu")

    @classmethod
    def prepare(cls):
        cls.guest = Guest(cls.machine, maxmem=192, uuid=UUID, disk=[], vif=[]).create()

    def test_cpupool_list_shows_one_pool(self):
        cpus = str(self.config.cpus)
        assert self.rows("cpupool-list") == [["Pool-0", cpus, "credit2", "y", "2"]]

    @pytest.mark.long
    @pytest.mark.parametrize("key", "qeg")
    def test_debug_keys_show_the_guest(self, key):
        domain = self.listed().id
        log = self.xl(f"dmesg -c >/dev/null; xl debug-keys {key}; xl dmesg")
        assert re.search(rf"(?i)(domain |\bd){domain}\b", log)

    @pytest.mark.long
    def test_disk_is_attached_and_detached(self):
        self.machine.check(f"truncate -s 8M {SPARE_DISK}")
        self.xl(f"block-attach guest vdev=xvdb,script=block-quick,target={SPARE_DISK}")
        self.wait_until(self.guest, "[ -b /dev/xvdb ]")
        assert len(self.rows("block-list guest")) == 1
        self.assert_disk_works(self.guest, "/dev/xvdb", f"cat {SPARE_DISK}")
        self.xl("block-detach guest xvdb")
        self.wait_until(self.guest, "! [ -b /dev/xvdb ]")
        assert self.rows("block-list guest") == []

    def test_dmesg_is_cleared_only_on_request(self):
        log = self.xl("debug-keys h; xl dmesg")
        assert "'h' pressed" in log
        assert self.xl("dmesg -c") == log
        assert self.xl("dmesg") == ""

    @pytest.mark.long
    def test_dump_core_holds_the_memory(self):
        self.guest.check("printf 'kept in %s' memory >/tmp/kept")
        self.xl("dump-core guest /var/tmp/core")
        self.cleanup.callback(self.machine.check, "rm /var/tmp/core")
        assert int(self.machine.check("stat -c %s /var/tmp/core")) > 160 << 20
        self.machine.check("grep -qF 'kept in memory' /var/tmp/core")
        assert self.guest.check("cat /tmp/kept") == "kept in memory"

    def test_info_gives_the_topology(self):
        text = self.xl("info -n")
        places = re.findall(r"(?m)^ +(\d+): +(\d+) +(\d+) +(\d+)$", text.partition("numa_info")[0])
        assert places == [(str(n), str(n), "0", "0") for n in range(self.config.cpus)]
        node = re.search(r"distances\n +0: +(\d+) +(\d+) +10\n", text)
        assert int(node[1]) >= int(re.search(r"total_memory +: (\d+)", text)[1])
        assert node[2] == re.search(r"free_memory +: (\d+)", text)[1]

    def test_list_describes_the_guest(self):
        assert self.listed()[1:3] == (160, 2)
        (domain,) = json.loads(self.xl("list -l guest 2>/dev/null"))
        assert domain["config"]["c_info"]["uuid"] == UUID
        assert domain["config"]["b_info"]["max_memkb"] == 192 << 10
        assert self.guest.check("cat /sys/hypervisor/uuid") == f"{UUID}\n"

    @pytest.mark.long
    def test_mem_max_bounds_mem_set(self):
        self.xl("mem-max guest 170")
        self.cleanup.callback(self.xl, "mem-max guest 192")
        self.refusal("xl mem-set guest 180")
        assert self.listed().memory == 160

    def test_mem_set_grows_and_shrinks_the_guest(self):
        def usable():
            return int(self.guest.check("grep MemTotal /proc/meminfo").split()[1]) >> 10

        at_first = usable()
        for size in 184, 160:
            self.xl(f"mem-set guest {size}")
            self.wait_for_memory("guest", size)
            assert usable() - at_first == pytest.approx(size - 160, abs=1)

    @pytest.mark.long
    def test_network_card_is_attached_and_detached(self):
        self.xl("network-attach guest bridge=xenbr0 script=vif-quick")
        self.wait_until(self.guest, "ip link set eth0 up")
        self.guest.check(f"ip address add {self.guest.address}/24 dev eth0 && {PING}")
        assert len(self.rows("network-list guest")) == 1
        self.xl("network-detach guest 0")
        self.wait_until(self.guest, "! [ -e /sys/class/net/eth0 ]")
        assert self.rows("network-list guest") == []

    def test_nmi_reaches_the_named_vcpu(self):
        self.xl("trigger guest nmi 1")
        self.wait_until(self.guest, "grep -q 'NMI: *0 *1 ' /proc/interrupts")

    def test_pause_stops_the_guest(self):
        self.xl("pause guest")
        self.cleanup.callback(self.machine.run, "xl unpause guest")
        paused = self.listed()
        self.machine.check("sleep 1")
        later = self.listed()  # its "b" may have gone: an event unblocks a paused vCPU too
        assert "p" in paused.state and "p" in later.state
        assert later.seconds == paused.seconds
        self.xl("unpause guest")
        assert "p" not in self.listed().state
        self.guest.check("true")

    def test_pool_takes_a_cpu_and_the_guest_and_gives_them_back(self):
        self.xl("cpupool-cpu-remove Pool-0 1")
        self.xl("""cpupool-create 'name="second"' 'cpus=["1"]'""")
        self.xl("cpupool-migrate guest second")
        # A vCPU that sleeps is listed on the CPU where it last ran.
        self.guest.check("taskset 1 true && taskset 2 true")
        assert self.rows("cpupool-list")[1] == ["second", "1", "credit2", "y", "1"]
        assert {row[3] for row in self.rows("vcpu-list guest")} == {"1"}
        self.refusal("xl cpupool-destroy second")
        self.xl("cpupool-migrate guest Pool-0")
        self.xl("cpupool-destroy second")
        self.xl("cpupool-cpu-add Pool-0 1")
        assert self.rows("cpupool-list") == [["Pool-0", "2", "credit2", "y", "2"]]

    def test_rename_keeps_the_domain(self):
        domain = self.listed().id
        self.xl("rename guest other")
        self.cleanup.callback(self.xl, "rename other guest")
        assert self.listed("other").id == domain

    def test_sysrq_reaches_the_guest(self):
        self.xl("sysrq guest s")
        self.wait_until(self.guest, "dmesg | grep -q 'Emergency Sync complete'")

    @pytest.mark.long
    def test_uptime_agrees_with_the_guest(self):
        before = float(self.guest.check("cat /proc/uptime").split()[0])
        hours, minutes, seconds = map(int, self.rows("uptime guest")[0][2].split(":"))
        dom0 = float(self.machine.check("cat /proc/uptime").split()[0])
        assert before - 2 <= hours * 3600 + minutes * 60 + seconds <= dom0

    def test_vcpu_pin_moves_a_vcpu(self):
        self.cleanup.callback(self.xl, "vcpu-pin guest 1 all")
        for cpu in map(str, range(self.config.cpus)):
            self.xl(f"vcpu-pin guest 1 {cpu}")
            self.guest.check("taskset 2 true")
            assert self.rows("vcpu-list guest")[1][3] == cpu

    @pytest.mark.long
    def test_vcpu_set_takes_a_vcpu_away_and_back(self):
        self.xl("vcpu-set guest 1")
        self.wait_until(self.machine, "xl vcpu-list guest | grep -q -- ' 1  *- *--p '")
        assert (self.listed().vcpus, self.guest.check("nproc")) == (1, "1\n")
        self.xl("vcpu-set guest 2")
        # The guest has no udev to do this.
        self.wait_until(self.guest, "echo 1 >/sys/devices/system/cpu/cpu1/online")
        assert (self.listed().vcpus, self.guest.check("nproc")) == (2, "2\n")

    def test_whole_run_leaves_the_logs_clean(self):
        self.assert_clean_log(self.guest)
        self.assert_clean_log(self.machine)

    def test_xentop_agrees_with_list(self):
        before = self.listed().seconds
        rows = [line.split() for line in self.machine.check("xentop -b -i 1").splitlines()[1:]]
        assert [row[0] for row in rows] == ["Domain-0", "guest"]
        assert before - 1.1 <= int(rows[1][2]) <= self.listed().seconds + 0.1
        assert int(rows[1][4]) >> 10 == pytest.approx(160, abs=1)
