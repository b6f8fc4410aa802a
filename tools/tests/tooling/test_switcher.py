"""The switcher runs on roots that map almost nothing, so its machine code is checked as linked."""

import re
import subprocess
import unittest

from testbed import host

PAGE = 4096
# These are reached only on a root that maps the whole hypervisor.
AFTER_THE_ROOT_SWITCH = {
    "save_trap",
    "save_syscall",
    "save_hypervisor_trap",
    "call_async_handler",
    "handle_double_fault",
}


class Switcher(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        elf = host.BUILD / "xenolith.elf"
        rows = map(str.split, subprocess.check_output(["nm", elf], text=True).splitlines())
        cls.symbols = {row[2]: int(row[0], 16) for row in rows if len(row) == 3}
        cls.start, cls.end = cls.symbols["switcher_text_start"], cls.symbols["switcher_text_end"]
        bounds = [f"--start-address={cls.start}", f"--stop-address={cls.end}"]
        cls.code = subprocess.check_output(
            ["objdump", "-d", "--no-show-raw-insn", *bounds, elf], text=True
        )
        # Its constants would be shown as instructions.
        cls.code = re.sub(
            r"<switcher_constants>:.*?(?=<entry_vector_stubs>:)", "", cls.code, flags=re.S
        )

    def test_fits_in_one_page(self):
        self.assertEqual(self.end - self.start, PAGE)

    def test_has_no_return_and_no_indirect_branch(self):
        self.assertIn("sysretq", self.code)
        self.assertEqual(re.findall(r"\t(?:ret|(?:jmp|call)\w* +\*).*", self.code), [])

    def test_refers_to_nothing_that_a_guests_root_lacks(self):
        entry_page = self.symbols["entry_page_address"]
        allowed = {self.symbols[name] for name in AFTER_THE_ROOT_SWITCH}
        targets = {int(address, 16) for address in re.findall(r" (\w{16}) <", self.code)}
        self.assertGreater(len(targets), 20)
        for target in targets - allowed:
            in_reach = self.start <= target < self.end or entry_page <= target < entry_page + PAGE
            self.assertTrue(in_reach, hex(target))
