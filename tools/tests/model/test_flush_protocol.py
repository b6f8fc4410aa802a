"""Bounded checking of the flush protocol with spin: it holds, and needs each of its steps."""

import re
import subprocess
import tempfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.no_hypervisor

MODEL = Path(__file__).with_name("flush.pml")
STEPS = re.findall(r"#ifndef (WITHOUT_\w+)", MODEL.read_text())


def search(*macros):
    with tempfile.TemporaryDirectory() as folder:

        def run(*command):
            return subprocess.run(
                command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True
            ).stdout

        Path(folder, MODEL.name).write_text(MODEL.read_text())
        run("spin", *(f"-D{name}" for name in macros), "-a", MODEL.name)
        run("gcc", "-w", "-DSAFETY", "-o", "pan", "pan.c")
        return run("./pan", "-m2000000", "-n")


class FlushProtocol:
    def test_no_access_sees_a_reused_frame(self):
        report = search()
        assert "errors: 0" in report
        assert not re.search("Search not completed|depth too small", report)

    @pytest.mark.parametrize("step", STEPS)
    def test_removing_any_step_gives_a_counterexample(self, step):
        assert "assertion violated" in search(step)
