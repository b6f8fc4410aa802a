"""The mutants still fit the sources, so that a change which strands one fails at once."""

import pytest

from tests.mutants import catalogue

pytestmark = pytest.mark.no_hypervisor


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
