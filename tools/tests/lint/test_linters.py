"""Each linter, on all the files that it reads."""

import pytest

from lint import linters
from testbed import Failure, host

pytestmark = pytest.mark.no_hypervisor

WORK = linters.plan([])


@pytest.mark.parametrize("linter", WORK, ids=lambda linter: linter.__name__)
def test(linter):
    assert WORK[linter], "it has no file to read"
    with host.step(f"Running {linter.__name__}", quiet_seconds=10):
        if complaints := linters.complaints(linter, WORK[linter]):
            raise Failure("\n".join(complaints))
