"""The lists of proofs fit the sources and the manual.  These tests need no prover."""

import re

import pytest

from testbed import host
from tests.proof.proofs import MANUAL, PROOFS, XEN

pytestmark = pytest.mark.no_hypervisor


def test_every_proof_has_faults_that_change_the_sources():
    for proof in PROOFS:
        assert proof.tool in ("wp", "eva") and proof.faults, proof.name
        for fault in proof.faults:
            assert fault.source().split() != (XEN / fault.file).read_text().split(), fault.fault


def test_every_clause_that_is_named_after_a_rule_has_a_fault():
    planted = {fault.property for proof in PROOFS for fault in proof.faults}
    for proof in PROOFS:
        assert set(re.findall(r"\b([A-Z]\d+_[a-z]\w*):", proof.annotations())) <= planted


def test_no_harness_has_an_axiom():
    for proof in PROOFS:
        assert not re.search(r"\b(axiom \w+ *[:{]|admit )", proof.annotations()), proof.harness


def test_manual_names_every_proof_and_all_that_it_assumes():
    named = set(re.findall(r"`([\w.]+)(?:\(\))?`", MANUAL.read_text()))
    for proof in PROOFS:
        assert {proof.name, *proof.assumes} - named == set()


def test_the_rules_that_are_called_proved_are_those_with_a_proof():
    page = (host.TOP / "docs/invariants.md").read_text()
    called_proved = re.findall(r"(?m)^\| ([A-Z]\d+) \|.*\| Proved, ", page)
    assert set(called_proved) == {rule for proof in PROOFS for rule in proof.rules}
