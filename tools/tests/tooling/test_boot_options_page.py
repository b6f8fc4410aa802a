"""docs/boot-options.md lists exactly the options that the hypervisor's parser knows."""

import re
import unittest

from testbed import host

PAGE = (host.TOP / "docs/boot-options.md").read_text()


class BootOptionsPage(unittest.TestCase):
    def test_tables_list_each_declared_option_once(self):
        sources = "".join(path.read_text() for path in (host.TOP / "xen").rglob("*.c"))
        declared = re.findall(r'\b(?:BOOT|BOOLEAN)_OPTION\(\s*"([^"]+)"', sources)
        self.assertIn("xpti", declared)
        self.assertCountEqual(re.findall(r"(?m)^\| `([\w-]+)` \|", PAGE), declared)

    def test_last_section_lists_the_options_that_are_not_honoured(self):
        source = (host.TOP / "xen/common/control/command_line.c").read_text()
        section = PAGE.partition("## Accepted but not honoured")[2]
        listed = re.findall(r"`([\w-]+)`", section)
        self.assertIn("iommu", listed)
        self.assertCountEqual(listed, re.findall(r'(?m)^ +\{ "([\w-]+)", "', source))
