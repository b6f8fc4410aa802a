"""Debian's Pacemaker runs a guest on two hosts with ocf:heartbeat:Xen, and fences with SBD."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest

from tests.cluster.hosts import FENCING_DISK, FIRST, SECOND, ClusterTest
from tests.migration.pair import run_script

pytestmark = pytest.mark.long

WATCHDOG_SECONDS = 10
# A busy host has a slow clock, so it must not hold the token for long.
COROSYNC = f"""totem {{
    version: 2
    cluster_name: test
    token: 10000
    hold: 200
}}
quorum {{
    provider: corosync_votequorum
    two_node: 1
}}
nodelist {{
    node {{
        nodeid: 1
        name: {FIRST}
        ring0_addr: {FIRST}
    }}
    node {{
        nodeid: 2
        name: {SECOND}
        ring0_addr: {SECOND}
    }}
}}
"""
# The guest starts on the first host, and then stays wherever it is put.
CIB = f"""<cib validate-with="pacemaker-3.0" admin_epoch="0" epoch="1" num_updates="0">
<configuration>
  <crm_config>
    <cluster_property_set id="options">
      <nvpair id="fencing-time" name="stonith-timeout" value="600s"/>
      <nvpair id="first-election" name="dc-deadtime" value="10s"/>
    </cluster_property_set>
  </crm_config>
  <nodes/>
  <resources>
    <primitive id="fence" class="stonith" type="external/sbd">
      <instance_attributes id="fence-settings">
        <nvpair id="fence-disk" name="sbd_device" value="{FENCING_DISK}"/>
        <nvpair id="fence-hosts" name="pcmk_host_list" value="{FIRST} {SECOND}"/>
      </instance_attributes>
    </primitive>
    <primitive id="guest" class="ocf" provider="heartbeat" type="Xen">
      <instance_attributes id="guest-settings">
        <nvpair id="guest-file" name="xmfile" value="/etc/xen/guest.cfg"/>
      </instance_attributes>
      <meta_attributes id="guest-options">
        <nvpair id="guest-live" name="allow-migrate" value="true"/>
        <nvpair id="guest-stays" name="resource-stickiness" value="100"/>
      </meta_attributes>
      <operations>
        <op id="guest-monitor" name="monitor" interval="60s"/>
      </operations>
    </primitive>
  </resources>
  <constraints>
    <rsc_location id="guest-home" rsc="guest" node="{FIRST}" score="10"/>
  </constraints>
  <op_defaults>
    <meta_attributes id="defaults">
      <nvpair id="patience" name="timeout" value="1200s"/>
    </meta_attributes>
  </op_defaults>
</configuration>
<status/>
</cib>
"""
# xen_wdt makes the hypervisor's watchdog the one that SBD relies on.
START = f"""#!/bin/sh -e
export SBD_PACEMAKER=no SBD_SYNC_RESOURCE_STARTUP=no SBD_MOVE_TO_ROOT_CGROUP=no
install -o hacluster -g haclient -m 600 /testbed/cib.xml /var/lib/pacemaker/cib/
modprobe xen_wdt
sbd -d {FENCING_DISK} -w /dev/watchdog watch
corosync
pacemakerd &
"""
FILES = {
    "/etc/corosync/corosync.conf": COROSYNC,
    "/testbed/cib.xml": CIB,
    "/testbed/start-cluster": START,
}


class Pacemaker(ClusterTest):
    @classmethod
    def configure(cls, config):
        return replace(config, files={**config.files, **FILES})

    def standby(self, state):
        self.first.check(f"crm_attribute --node {FIRST} --name standby --update {state}")

    def wait_until_guest_is_on(self, machine, name):
        """Returns the cluster's status, once it has nothing left to do and nothing has failed."""
        machine.check("until xl domid guest >/dev/null 2>&1; do sleep 2; done; crm_resource --wait")
        status = ElementTree.fromstring(machine.check("crm_mon --output-as=xml"))
        places = status.findall("resources/resource[@id='guest'][@role='Started']/node")
        assert [place.get("name") for place in places] == [name]
        assert [failure.attrib for failure in status.iter("failure")] == []
        return status

    def test_1_cluster_starts_the_guest(self):
        for machine in (self.second, self.first):
            self.guest.arrive_at(machine)
            self.guest.write_config()
        times = f"-1 {WATCHDOG_SECONDS} -4 {2 * WATCHDOG_SECONDS}"
        self.first.check(f"sbd -d {FENCING_DISK} {times} create")
        run_script((self.first, self.second), "start-cluster")
        self.wait_until_guest_is_on(self.first, FIRST)
        self.start_work()

    def test_2_standby_moves_the_guest_live_with_its_work_and_isolation(self):
        self.standby("on")
        self.wait_until_guest_is_on(self.second, SECOND)
        self.assert_moved_live_to_second()

    def test_3_hung_host_is_reset_and_its_guest_restarts_on_the_other(self):
        self.standby("off")
        self.wait_until_guest_is_on(self.second, SECOND)
        self.mark_disk()
        self.second.launch("pkill -STOP -x 'sbd|corosync'")
        log = self.second.serial.wait_for_exit(self.second.timeout)
        assert "Hardware Dom0 shutdown: watchdog rebooting machine" in log
        status = self.wait_until_guest_is_on(self.first, FIRST)
        fenced = [(item.get("target"), item.get("status")) for item in status.iter("fence_event")]
        assert fenced == [(SECOND, "success")]
        self.assert_restarted_on_first()
