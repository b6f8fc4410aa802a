"""What the package's settings make of GRUB's, with /boot and /usr/lib in a scratch folder."""

import os
import re
import subprocess

import pytest

from testbed import host
from testbed.testing import Case

pytestmark = pytest.mark.no_hypervisor

PACKAGE = host.TOP / "tools/package"
IMAGE = "boot/xenolith-4.17+0.1.gz"


def tools(release):
    return f"usr/lib/xen-{release}/bin/xl"


class GrubSettings(Case):
    def settings(self, files, **given):
        """Gives the hypervisor's line and the default image. update-grub also uses `sh -e`."""
        for name in ["boot/xen-4.20-amd64.gz", *files]:
            (self.scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (self.scratch / name).touch(0o755)
        script = re.sub("/(boot|usr/lib)", r"\1", (PACKAGE / "grub.cfg").read_text())
        script += 'printf "%s\\n" "$GRUB_CMDLINE_XEN" "$GRUB_TOP_LEVEL_XEN"'
        return subprocess.check_output(
            ["/bin/sh", "-ec", script], cwd=self.scratch, env=given, text=True
        ).splitlines()

    def test_line_follows_an_upgrade_and_its_undoing(self):
        assert self.settings([IMAGE, tools("4.17")]) == ["xen-version=4.17", IMAGE]
        assert self.settings([tools("4.20")]) == ["xen-version=4.20", IMAGE]
        (self.scratch / tools("4.20")).unlink()
        assert self.settings([]) == ["xen-version=4.17", IMAGE]

    def test_tools_that_are_not_served_are_passed_over(self):
        assert self.settings([IMAGE, tools("4.14"), tools("4.23")])[0] == ""
        assert self.settings([tools("4.22")])[0] == "xen-version=4.22"

    def test_own_choices_win(self):
        own = {"GRUB_CMDLINE_XEN": "smt=0 xen-version=4.17", "GRUB_TOP_LEVEL_XEN": "/boot/mine"}
        expected = ["xen-version=4.20 smt=0 xen-version=4.17", "/boot/mine"]
        assert self.settings([IMAGE, tools("4.20")], **own) == expected

    def test_nothing_changes_after_removal(self):
        assert self.settings([tools("4.20")], GRUB_CMDLINE_XEN="smt=0") == ["smt=0", ""]

    def package(self, name, files):
        control = f"Package: {name}\nVersion: 1\nArchitecture: all\n"
        control += "Maintainer: test\nDescription: test\n"
        for path, text in {"DEBIAN/control": control, **files}.items():
            (self.scratch / name / path).parent.mkdir(0o755, parents=True, exist_ok=True)
            (self.scratch / name / path).write_text(text)
            (self.scratch / name / path).chmod(0o755)
        host.call("dpkg-deb", "--build", self.scratch / name)
        return self.scratch / f"{name}.deb"

    def test_dpkg_renews_the_menu_when_tools_come_and_go(self):
        root = self.scratch / "root"
        postinst = (PACKAGE / "debian/xenolith.postinst").read_text()
        ours = {
            "DEBIAN/postinst": re.sub(" (/boot|/run)/", rf" {root}\1/", postinst),
            "DEBIAN/triggers": (PACKAGE / "debian/xenolith.triggers").read_text(),
            "boot/grub/grub.cfg": "",
            "run/placeholder": "",
            "stub/update-grub": "#!/bin/sh\necho menu renewed\n",
        }
        dpkg = ["dpkg", f"--root={root}", "--force-script-chrootless,not-root", "--log=/dev/null"]
        path = {"PATH": f"{root}/stub:{os.environ['PATH']}:/usr/sbin:/sbin"}
        (root / "var/lib/dpkg").mkdir(parents=True)

        def renewals(*arguments):
            return subprocess.check_output([*dpkg, *arguments], env=path).count(b"menu renewed")

        assert renewals("--install", self.package("xenolith", ours)) == 1
        assert renewals("--install", self.package("other", {"usr/lib/other": ""})) == 0
        assert renewals("--install", self.package("tools", {tools("4.20"): ""})) == 1
        assert renewals("--remove", "tools") == 1

    def test_package_knows_the_releases_that_are_served(self):
        source = (host.TOP / "xen/common/control/releases/releases.c").read_text()
        oldest, newest = map(int, re.findall(r"#define \w+EST_MINOR +(\d+)", source))
        for name, pattern in [
            ("grub.cfg", r" 4\.(\d+)"),
            ("debian/xenolith.triggers", r"/usr/lib/xen-4\.(\d+)"),
            ("debian/control", r"xen-utils-4\.(\d+)"),
            ("debian/control", r"xen-hypervisor-4\.(\d+)"),
        ]:
            minors = sorted(map(int, re.findall(pattern, (PACKAGE / name).read_text())))
            assert minors == list(range(oldest, newest + 1)), name
