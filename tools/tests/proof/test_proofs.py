"""Each proof holds on the sources as they are, and fails on each of its planted faults."""

import os
import re

import pytest

from testbed import Failure, releases
from tests.proof import frama_c
from tests.proof.proofs import PROOFS

pytestmark = pytest.mark.no_hypervisor


@pytest.fixture(scope="module", autouse=True)
def provers():
    if releases.host_codename() != "bookworm":
        reason = "the proofs need Debian 12's Frama-C, and Debian 13 has none"
        if os.environ.get("PROOFS_REQUIRED"):
            raise Failure(reason)
        pytest.skip(reason)
    frama_c.prepare()


def cases():
    long = pytest.mark.long
    for proof in PROOFS:
        yield pytest.param(proof, None, id=proof.name, marks=[] if proof.quick else long)
        for fault in proof.faults:
            name = re.sub(r"\W+", "_", fault.fault)
            yield pytest.param(proof, fault, id=f"{proof.name}.fault.{name}", marks=long)


def check_proof(proof):
    outcome = frama_c.run(proof)
    if outcome.open_goals:
        raise Failure("\n".join([f"not proved; see {outcome.log}", *outcome.open_goals]))

    # Only the same harness is sure to give a function the same contract.
    proved = {name for one in PROOFS if one.harness == proof.harness for name in one.functions}
    if unlisted := outcome.trusted - proved - set(proof.assumes):
        raise Failure(f"neither proved, inlined nor assumed: {', '.join(sorted(unlisted))}")


def check_fault(proof, fault):
    outcome = frama_c.run(proof, fault)
    if not any(fault.property in goal for goal in outcome.open_goals):
        raise Failure(f"{fault.property} survives the fault; see {outcome.log}")


@pytest.mark.parametrize("proof, fault", cases())
def test(proof, fault):
    if fault:
        check_fault(proof, fault)
    else:
        check_proof(proof)
