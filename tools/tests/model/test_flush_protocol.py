"""Bounded checking of the flush protocol with spin: it holds, and needs each of its steps."""

import re
import subprocess
import tempfile
import unittest
from pathlib import Path

MODEL = Path(__file__).with_name("flush.pml")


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


class FlushProtocol(unittest.TestCase):
    def test_no_access_sees_a_reused_frame(self):
        report = search()
        self.assertIn("errors: 0", report)
        self.assertNotRegex(report, "Search not completed|depth too small")

    def test_removing_any_step_gives_a_counterexample(self):
        steps = re.findall(r"#ifndef (WITHOUT_\w+)", MODEL.read_text())
        self.assertTrue(steps)
        for step in steps:
            with self.subTest(step):
                self.assertIn("assertion violated", search(step))
