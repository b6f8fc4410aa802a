"""What every CPU needs before it is used: the firmware's limits lifted, microcode, workarounds."""

from tests.boot.microcode_files import intel_update
from tests.boot.probing import BootTest, probe

TWO_CORES = ["-accel", "tcg,thread=single", "-smp", "4,cores=2,threads=2"]


class CpuSetup(BootTest):
    def on_tlbcpu(self, control, options="", modules=None):
        extra = [*TWO_CORES, "-global", f"tlbcpu.{control}"]
        return self.started(f"dom0_mem=16M {options}", modules, extra=extra, qemu=None).log

    def test_nx_and_cpuid_leaves_are_turned_on_again_on_every_cpu(self):
        log = self.on_tlbcpu("firmware-limits=on", "smt=0")
        assert "turned NX off" in log and "hidden CPUID leaves" in log
        assert "Brought up 2 CPUs" in log and "Parked 2 CPUs" in log
        # INVPCID is in leaf 7.
        assert "with INVPCID" in log

    def test_parked_cpus_are_given_microcode(self):
        modules = [probe(), intel_update(0x30)]
        log = self.on_tlbcpu("microcode=off", "nosmp ucode=1", modules)
        assert "CPU 3 refused microcode revision 0x30" in log
        assert "The firmware had" not in log

        log = self.on_tlbcpu("microcode=on", "nosmp ucode=1", modules)
        assert "revision 0x30, updated from 0x1" in log and "refused" not in log
        assert "mds: covered (VERW)" in log

    def test_a_workaround_is_logged_and_so_is_a_cpu_that_ignores_it(self):
        """QEMU drops writes to the MSRs that it does not know."""
        log = self.started("dom0_mem=16M", cpu="EPYC,hypervisor=off,family=25,model=17").log
        assert "(AMD erratum 1485; " in log
        assert "Erratum shared-btb: CPU 0 did not take the workaround" in log
