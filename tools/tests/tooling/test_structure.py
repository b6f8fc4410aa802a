"""The checks of the hypervisor's structure accept what the design allows, and nothing else."""

import unittest

from lint.structure import faults


class Structure(unittest.TestCase):
    def assert_fault(self, path, text, expected):
        (fault,) = faults(path, text)
        self.assertIn(expected, fault)

    def test_dependencies_are_transitive(self):
        text = '#include "lib/list.h"\n#include "drivers/uart.h"\n#include <xen/xen.h>\n'
        self.assertEqual(list(faults("arch/x86/pv/traps.c", text)), [])

    def test_upward_include_is_refused_with_its_line(self):
        text = '/* a\n b */\n # include "common/heap.h"'
        self.assert_fault("arch/x86/tlb/a.c", text, "a.c:3: arch/x86/tlb may not depend on common")

    def test_other_spellings_of_an_include_are_no_way_round(self):
        for name in ('"../common/heap.h"', '"lib/../common/heap.h"', "<common/heap.h>"):
            self.assert_fault("lib/a.c", f"#include {name}", "lib/a.c:1")

    def test_file_outside_the_layers_is_refused(self):
        self.assert_fault("library/a.c", "", "no layer")

    def test_inline_assembly_is_for_hw_alone(self):
        self.assertEqual(list(faults("arch/x86/hw/a.c", 'asm volatile("hlt");')), [])
        self.assert_fault("arch/x86/boot/a.c", '__asm__("hlt");', "inline assembly")

    def test_only_its_owners_touch_the_tlb(self):
        for name, text in [
            ("a.c", "hw_write_cr3(root);"),
            ("a.c", "flush = hw_invlpg;"),
            ("a.S", "mov %rax, %cr4"),
            ("a.S", "invpcid (%rdi), %rax"),
        ]:
            self.assertEqual(list(faults(f"arch/x86/entry/{name}", text)), [])
            self.assert_fault(f"arch/x86/mm/{name}", text, "only tlb")

    def test_comments_strings_and_reads_are_not_faults(self):
        self.assertEqual(list(faults("lib/a.c", '/* asm */ f("hw_invlpg"); // asm')), [])
        self.assertEqual(list(faults("arch/x86/pv/a.S", "mov %cr3, %rax")), [])
