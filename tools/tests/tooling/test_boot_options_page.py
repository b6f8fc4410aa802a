"""docs/boot-options.md lists exactly the options that the hypervisor's parser knows."""

import re

import pytest

from testbed import host

pytestmark = pytest.mark.no_hypervisor

PAGE = (host.TOP / "docs/boot-options.md").read_text()
HONOURED, _, NOT_HONOURED = PAGE.partition("## Accepted but not honoured")
OPTION_ROW = re.compile(r"(?m)^\| `([\w-]+)` \|")


class BootOptionsPage:
    def test_tables_list_each_declared_option_once(self):
        sources = "".join(path.read_text() for path in (host.TOP / "xen").rglob("*.c"))
        declared = re.findall(r'\b(?:BOOT|BOOLEAN)_OPTION\(\s*"([^"]+)"', sources)
        assert "xpti" in declared
        assert sorted(OPTION_ROW.findall(HONOURED)) == sorted(declared)

    def test_last_section_lists_the_options_that_are_not_honoured(self):
        source = (host.TOP / "xen/common/control/xen_options.c").read_text()
        joined = re.sub(r'"\s+"', "", source)
        groups = re.findall(r'{ "([^"]+)",\s+"([^"]+)" }', joined)
        rows = re.findall(r"(?m)^\| (.*) \| (`.*`) \|$", NOT_HONOURED)
        listed = [(names.replace("`", "").replace(",", ""), why) for why, names in rows]
        assert ("argo", "no guest gets Argo") in groups
        assert listed == groups

    def test_no_option_is_both_honoured_and_not(self):
        assert not set(OPTION_ROW.findall(HONOURED)) & set(re.findall("`(.*?)`", NOT_HONOURED))
