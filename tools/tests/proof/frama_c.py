"""Runs Frama-C on a proof, with or without a planted fault, and reads what it says.

No verdict depends on the clock or on an earlier run: provers count steps, and nothing is cached.
"""

import os
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from testbed import host
from tests.mutants.catalogue import XEN

from . import eva
from .proofs import HERE, Fault, Proof

PACKAGES = ["frama-c-base", "why3", "z3", "cvc4"]
WORK = host.BUILD / "proof"
ENVIRONMENT = {"WHY3CONFIG": str(WORK / "why3.conf")}
# WP insists on a time limit. The steps run out long before this one.
PROVER_SECONDS = 3600
# Those whose lemmas this process has proved.
SOUND_HARNESSES: set[str] = set()


@dataclass(frozen=True)
class Outcome:
    open_goals: list[str]  # goals that WP did not prove, or Eva's alarms
    trusted: set[str]  # the functions whose contracts were used, and not proved in this run
    log: Path


def prepare() -> None:
    host.install(PACKAGES)
    WORK.mkdir(parents=True, exist_ok=True)
    host.call("why3", "config", "detect", f"--config={ENVIRONMENT['WHY3CONFIG']}")
    # This links the ABI's headers into the build folder.
    host.call("make", "-s", "-C", XEN, f"BUILD={host.BUILD}", "print-cflags")


def frama_c(proof: Proof, scratch: Path, log: Path, arguments: list[str]) -> str:
    """A source file in `scratch` hides the real one."""
    preprocessor = [f"-I{folder}" for folder in (scratch, XEN, host.BUILD / "include")]
    preprocessor.append(f"-include{HERE / 'builtins.h'}")
    command = ["frama-c", "-c11", "-machdep=gcc_x86_64", str(HERE / proof.harness)]
    command += [f"-cpp-extra-args={','.join(preprocessor)}", *proof.options, *arguments]
    if proof.tool == "eva":
        command = eva.LAUNCHER + command
    with log.open("a") as output:
        start = output.tell()
        done = subprocess.run(command, env=os.environ | ENVIRONMENT, stdout=output, stderr=output)
    text = log.read_bytes()[start:].decode()
    if done.returncode:
        raise host.Failure(f"frama-c failed; all of its output is in {log}\n{host.tail(text, 15)}")
    return text


def unproved_goals(proof: Proof, scratch: Path, log: Path, selection: list[str]) -> list[str]:
    arguments = ["-wp", f"-wp-prover={proof.prover}", f"-wp-steps={proof.steps}", "-wp-par=1"]
    arguments += ["-wp-cache=none", f"-wp-session={scratch}", f"-wp-timeout={PROVER_SECONDS}"]
    arguments += [f"-inline-calls={','.join(proof.inline)}", *["-wp-rte"] * proof.guards]
    text = frama_c(proof, scratch, log, arguments + selection)
    totals = re.search(r"Proved goals: +(\d+) / ([1-9]\d*)", text)
    if not totals:
        raise host.Failure(f"WP found nothing to prove; see {log}")

    # A prover that broke down has not refuted anything, so that must not pass for a caught fault.
    goals = re.findall(r"Goal (\w+)(?: : |\n .*: )(?:Unknown|Step limit|Timeout|Invalid)", text)
    if len(goals) != int(totals[2]) - int(totals[1]):
        raise host.Failure(f"a prover broke down, or a smoke test failed; see {log}")
    return goals


def unproved_lemmas(proof: Proof, scratch: Path, log: Path) -> list[str]:
    """WP uses every lemma, but proves none while it is told which functions to take."""
    if proof.harness in SOUND_HARNESSES or not re.search(r"\blemma \w+ *[:{]", proof.annotations()):
        return []
    tactics = f"-wp-auto={','.join(proof.tactics)}"
    goals = unproved_goals(proof, scratch, log, ["-wp-prop=@lemma", tactics])
    if not goals:
        SOUND_HARNESSES.add(proof.harness)
    return goals


def run_wp(proof: Proof, scratch: Path, log: Path) -> Outcome:
    functions = ",".join(proof.functions)
    whole = [f"-wp-fct={functions}", *(f"-wp-prop=-{label}" for label in proof.split)]
    call_graph = [f"-cg={scratch}/calls.dot", "-cg-no-services", f"-cg-roots={functions}"]
    goals = unproved_goals(proof, scratch, log, whole + call_graph)
    if proof.split:
        by_paths = [f"-wp-fct={functions}", f"-wp-prop={','.join(proof.split)}", "-wp-split"]
        goals += unproved_goals(proof, scratch, log, by_paths)
    goals += unproved_lemmas(proof, scratch, log)
    calls = re.findall(r"(\w+) -> (\w+)", (scratch / "calls.dot").read_text())
    return Outcome(goals, {callee for caller, callee in calls if caller in proof.functions}, log)


def run_wp_on_fault(proof: Proof, fault: Fault, scratch: Path, log: Path) -> Outcome:
    """Tries the one property, by the same means that prove it without the fault."""
    selection = [f"-wp-fct={fault.function or ','.join(proof.functions)}"]
    selection.append(f"-wp-prop={fault.property}")
    if fault.property in proof.split:
        selection.append("-wp-split")
    return Outcome(unproved_goals(proof, scratch, log, selection), set(), log)


def run_eva(proof: Proof, scratch: Path, log: Path) -> Outcome:
    text = frama_c(proof, scratch, log, eva.ARGUMENTS)
    return Outcome(eva.alarms(text) or eva.gaps(text), eva.trusted(text, proof.annotations()), log)


def run_eva_on_fault(proof: Proof, scratch: Path, log: Path) -> Outcome:
    """Frama-C is told to fail at the first alarm. Any other failure leaves no alarm in the log."""
    with suppress(host.Failure):
        frama_c(proof, scratch, log, [*eva.ARGUMENTS, "-eva-warn-key=alarm=abort"])
    return Outcome(eva.alarms(log.read_text()), set(), log)


def run(proof: Proof, fault: Fault | None = None) -> Outcome:
    log = WORK / (f"{proof.name}.{proof.faults.index(fault)}.log" if fault else f"{proof.name}.log")
    log.write_text("")
    with host.scratch() as scratch:
        if fault:
            (scratch / fault.file).parent.mkdir(parents=True, exist_ok=True)
            (scratch / fault.file).write_text(fault.source())
        if proof.tool == "eva":
            return (run_eva_on_fault if fault else run_eva)(proof, scratch, log)
        if fault:
            return run_wp_on_fault(proof, fault, scratch, log)
        return run_wp(proof, scratch, log)
