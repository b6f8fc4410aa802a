"""docs/boot-options.md lists exactly the options that the hypervisor's parser knows."""

import re

import pytest

from testbed import host

pytestmark = pytest.mark.no_hypervisor

PAGE = (host.TOP / "docs/boot-options.md").read_text()


class BootOptionsPage:
    def test_tables_list_each_declared_option_once(self):
        sources = "".join(path.read_text() for path in (host.TOP / "xen").rglob("*.c"))
        declared = re.findall(r'\b(?:BOOT|BOOLEAN)_OPTION\(\s*"([^"]+)"', sources)
        assert "xpti" in declared
        assert sorted(re.findall(r"(?m)^\| `([\w-]+)` \|", PAGE)) == sorted(declared)

    def test_last_section_lists_the_options_that_are_not_honoured(self):
        source = (host.TOP / "xen/common/control/command_line.c").read_text()
        section = PAGE.partition("## Accepted but not honoured")[2]
        listed = re.findall(r"`([\w-]+)`", section)
        assert "iommu" in listed
        assert sorted(listed) == sorted(re.findall(r'(?m)^ +\{ "([\w-]+)", "', source))
