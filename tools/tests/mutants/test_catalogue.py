"""The mutants still fit the sources, so that a change which strands one fails at once."""

import re

import pytest

from tests.mutants import catalogue

pytestmark = pytest.mark.no_hypervisor

FENCE = re.compile(
    r"\bFULL_FENCE\(\);|\b[ms]fence\b|__sync_synchronize"
    r"|__atomic_(thread_fence|store\w*)\([^;]*SEQ_CST\);"
)
# Each of these files has one fence that orders stores before an access to a device, not to a CPU.
DEVICE_FENCES = ["arch/x86/hw/lapic.c", "drivers/iommu/amd_vi.c", "drivers/iommu/vtd.c"]


def test_every_fault_applies_and_names_a_test_that_exists():
    assert catalogue.objections(catalogue.mutants()) == []


def test_every_fault_changes_its_file():
    for mutant in catalogue.mutants():
        if not mutant.objection():
            original = (catalogue.XEN / mutant.file).read_text()
            assert mutant.source().split() != original.split(), mutant.title


def test_dirty_marks_are_found_in_each_folder_that_has_a_test_of_them():
    programs = {mutant.catcher.name for mutant in catalogue.lost_dirty_marks()}
    assert programs == {*catalogue.DIRTY_MARK_TESTS.values(), catalogue.OTHER_DIRTY_MARK_TESTS}


def test_a_planted_race_removes_each_fence_between_cpus():
    removed = set()
    for mutant in catalogue.listed_faults():
        text = (catalogue.XEN / mutant.file).read_text()
        if (old := re.search(mutant.pattern, text)) and not FENCE.search(mutant.new):
            removed |= {(mutant.file, fence.start()) for fence in FENCE.finditer(text, *old.span())}

    untested = [
        file
        for path in sorted(catalogue.XEN.rglob("*.[chS]"))
        for file in [str(path.relative_to(catalogue.XEN))]
        for fence in FENCE.finditer(path.read_text())
        if (file, fence.start()) not in removed
    ]
    assert untested == DEVICE_FENCES, "plant the removal of a new fence in faults/races.toml"
