"""The hypervisor keeps to its layers, and the checks refuse what the design does not allow."""

import subprocess

import pytest

from lint.layers import Symbols, link_faults, port_callers, read_symbols, upward_references
from lint.structure import faults, layout_faults
from testbed import host

pytestmark = pytest.mark.no_hypervisor

SOURCES = host.TOP / "xen"


def test_no_linked_reference_runs_upwards():
    build = host.BUILD / "debug"
    host.call("make", "-sj2", f"-C{SOURCES}", f"BUILD={build}", "DEBUG=1", "objects")
    assert link_faults(SOURCES, build / "debug") == []


def test_folders_are_small_and_names_unique():
    paths = [str(path.relative_to(SOURCES)) for path in SOURCES.rglob("*") if path.is_file()]
    assert list(layout_faults(paths)) == []


@pytest.mark.parametrize("user, name, home, allowed", [
    ("arch/x86/pv/a.c", "tlb_load", "arch/x86/tlb/b.c", True),
    ("arch/x86/tlb/a.c", "pv_run", "arch/x86/pv/b.c", False),
    ("arch/x86/mm/a.c", "mirror_write", "arch/x86/mm/dirty/b.c", True),
    ("common/sched/a.c", "event_send_virq", "common/event/b.c", False),
    ("common/sched/a.c", "arch_switch_vcpu", "arch/x86/pv/b.c", True),
    ("common/sched/a.c", "pv_run", "arch/x86/pv/b.c", False),
    ("arch/x86/xpti/a.c", "arch_mark_dirty", "arch/x86/mm/b.c", False),
    ("arch/x86/entry/a.S", "handle_syscall", "arch/x86/pv/b.c", True),
    ("arch/x86/mm/a.c", "handle_syscall", "arch/x86/pv/b.c", False),
    ("lib/a.c", "panic", "common/console/b.c", True),
])
def test_only_a_ports_own_callers_may_reach_upwards(user, name, home, allowed):
    files = {user: Symbols(set(), {name}), home: Symbols({name}, set())}
    assert (list(upward_references(files, port_callers(SOURCES))) == []) == allowed


def test_weak_references_and_data_count_as_uses(tmp_path):
    source = """extern int data; void weak(void) __attribute__((weak));
                static int own(void) { return data; } int f(void) { weak(); return own(); }"""
    command = ["gcc", "-fno-pie", "-xc", "-c", "-o", tmp_path / "a.o", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    assert read_symbols(tmp_path / "a.o") == Symbols({"f"}, {"data", "weak"})


@pytest.mark.parametrize("path, text, expected", [
    ("common/a.c", '/* a\n b */\n # include "drivers/a.h"', "a.c:3: common may not depend on"),
    ("lib/a.c", '#include "../common/cpu.h"', "by its path"),
    ("lib/a.c", '#include "lib/../common/cpu.h"', "by its path"),
    ("lib/a.c", "#include <common/cpu.h>", "may not depend"),
    ("library/a.c", "", "no layer"),
    ("arch/x86/boot/a.c", '__asm__("hlt");', "inline assembly"),
    ("arch/x86/mm/a.c", "hw_write_cr3(root);", "only tlb"),
    ("arch/x86/mm/a.c", "flush = hw_invlpg;", "only tlb"),
    ("arch/x86/mm/a.S", "mov %rax, %cr4", "only tlb"),
    ("arch/x86/mm/a.S", "invpcid (%rdi), %rax", "only tlb"),
    ("arch/x86/pv/a.c", "#define MSR_TSC 0x10", "numbers of MSRs"),
    ("arch/x86/pv/a.c", "static int seen[MAX_CPUS];", "per-CPU"),
])
def test_fault_is_named(path, text, expected):
    (fault,) = faults(path, text)
    assert expected in fault


@pytest.mark.parametrize("path, text", [
    ("arch/x86/pv/a.c", '#include "lib/list.h"\n#include "drivers/a.h"\n#include <xen/xen.h>'),
    ("arch/x86/hw/a.c", 'asm volatile("hlt");'),
    ("arch/x86/entry/a.c", "hw_write_cr3(root);"),
    ("arch/x86/entry/fast/a.S", "mov %rax, %cr4"),
    ("lib/a.c", '/* asm */ f("hw_invlpg"); // asm'),
    ("arch/x86/pv/a.S", "mov %cr3, %rax"),
])
def test_what_the_design_allows_is_no_fault(path, text):
    assert list(faults(path, text)) == []


def test_crowded_folder_and_namesakes_are_refused():
    assert "has 23 files" in next(layout_faults(f"lib/{number}.c" for number in range(23)))
    assert "share a name" in next(layout_faults(["lib/a.c", "common/a.c"]))
