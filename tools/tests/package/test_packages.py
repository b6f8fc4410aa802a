"""What `make deb` and `make install` write."""

import re
import subprocess

import pytest

from testbed import host
from testbed.testing import Case

VERSION = re.search(r"XENOLITH_VERSION := (\S+)", (host.TOP / "Config.mk").read_text())[1]
HYPERVISOR = host.BUILD / f"xenolith_{VERSION}_amd64.deb"
UTILS = host.BUILD / f"xenolith-utils_{VERSION}_amd64.deb"
IMAGE = f"boot/xenolith-4.17+{VERSION}.gz"
UTILS_FILES = [
    "bin/xenolithctl",
    "share/man/man8/xenolithctl.8",
    "share/bash-completion/completions/xenolithctl",
]


def output(*command):
    return subprocess.check_output(command, text=True).strip()


@pytest.mark.package
@pytest.mark.usefixtures("debian_packages")
class Packages(Case):
    def test_lintian_has_no_error_or_warning(self):
        host.install(["lintian"])
        host.call("lintian", "--fail-on=error,warning", HYPERVISOR, UTILS)

    def test_hypervisor_comes_with_the_manual(self):
        host.install(["grub-common"])
        host.call("dpkg-deb", "--extract", HYPERVISOR, self.scratch)
        host.call("grub-file", "--is-x86-multiboot2", self.scratch / IMAGE)
        for page in host.TOP.glob("docs/*.md"):
            copy = self.scratch / "usr/share/doc/xenolith/docs" / page.name
            assert copy.read_bytes() == page.read_bytes()
        assert "xen-hypervisor-4.17" in output("dpkg-deb", "--field", HYPERVISOR, "Provides")

    def test_utils_need_no_other_package(self):
        assert output("dpkg-deb", "--field", UTILS, "Depends", "Recommends") == ""
        host.call("dpkg-deb", "--extract", UTILS, self.scratch)
        for name in UTILS_FILES:
            assert list(self.scratch.glob(f"usr/{name}*")), name
        alone = [*host.as_root(), "/usr/sbin/chroot", self.scratch, "/usr/bin/xenolithctl"]
        assert VERSION in output(*alone, "--version")

    def test_clone_builds_the_same_bytes(self):
        """In another folder, time zone and umask.  It commits the sources as they are now."""
        host.install(["git"])
        origin, clone = self.scratch / "origin", self.scratch / "clone"
        host.call("git", "init", "--bare", origin)
        git = ["git", f"--git-dir={origin}", f"--work-tree={host.TOP}", "-C", host.TOP]
        host.call(*git, "add", "--", ":(glob)*.m[dk]", "Makefile", "docs", "tools", "xen")
        host.call(*git, "-c", "user.name=test", "-c", "user.email=", "commit", "--message=Test")
        script = 'umask 077 && git clone "$0" "$1" && TZ=EAST-14 make -C "$1" BUILD=out deb'
        host.call("sh", "-c", script, origin.as_uri(), clone)
        for package in (HYPERVISOR, UTILS):
            assert host.digest(clone / "out" / package.name) == host.digest(package)

    def test_make_install_honours_destdir_and_prefix(self):
        host.call("make", "-C", host.TOP, "install", f"DESTDIR={self.scratch}", "PREFIX=/opt/x")
        assert sorted(path.name for path in self.scratch.iterdir()) == ["boot", "opt"]
        assert host.digest(self.scratch / IMAGE) == host.digest(host.BUILD / "xenolith.gz")
        for name in [*UTILS_FILES, "share/doc/xenolith/docs/install.md"]:
            assert (self.scratch / "opt/x" / name).is_file(), name
