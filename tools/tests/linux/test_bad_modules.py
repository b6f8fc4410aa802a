"""A module that cannot be dom0's kernel stops the boot, with a message that names the cause."""

from testbed import Config, Machine, images
from testbed.testing import Case


class BadModules(Case):
    def assert_refused(self, contents, cause):
        modules = [self.scratch / f"module{number}" for number in range(len(contents))]
        for path, data in zip(modules, contents):
            path.write_bytes(data)
        config = Config(name=self.name, loader="qemu", cpus=1, modules=modules)
        with Machine(config, wait=False) as machine:
            machine.serial.expect(rf"(?i)\(XEN\) .*({cause})", timeout=120)
            assert "Linux version" not in machine.serial.wait_for_exit(timeout=60)

    def test_missing_kernel_is_named(self):
        self.assert_refused([], r"\bno .*(kernel|module)|kernel.* (missing|not specified)")

    def test_truncated_bzimage_is_named(self):
        self.assert_refused([images.debian().vmlinuz.read_bytes()[:4 << 20]], "truncated")

    def test_truncated_elf_is_named(self):
        self.assert_refused([images.debian().vmlinux.read_bytes()[:4 << 20]], "truncated")

    def test_elf_without_xen_notes_is_named(self):
        self.assert_refused([images.debian().busybox.read_bytes()], "not a Xen PV kernel")
