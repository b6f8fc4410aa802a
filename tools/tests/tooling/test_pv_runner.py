"""The PV runner's verdicts, with a script that prints a guest's lines in place of the emulator."""

import pytest

from testbed import Failure, host, pv
from testbed.pv import catalogue, runner

pytestmark = pytest.mark.no_hypervisor

MODE = pv.Mode("xpti=true")
PLACES = {"one": "IN_BOTH", "two": "IN_DOM0", "three": "IN_DOMU"}


def passing(*names):
    return "".join(f"echo 'pv: RUN {name}'; echo 'pv: PASS {name}'; " for name in names)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Takes the shell commands of each boot, by the number of tests that it is told to skip."""
    monkeypatch.setattr(catalogue, "places", lambda: PLACES)
    monkeypatch.setattr(runner, "guest", lambda: tmp_path / "qemu")
    monkeypatch.setattr(host, "BUILD", tmp_path)

    def run_with(boots, timeout=60):
        cases = "".join(f"*' resume={skipped} '*) {text};;\n" for skipped, text in boots.items())
        script = tmp_path / "qemu"
        script.write_text(f'#!/bin/sh\ncase "$*" in\n{cases}esac\n')
        script.chmod(0o755)
        return pv.run(MODE, [], script, pv.Settings(qemu=str(script), timeout=timeout))

    return run_with


def verdicts(results):
    return {name: result.verdict for name, result in results.items()}


def test_a_crash_fails_its_test_and_the_rest_run_after_a_new_boot(run):
    results = run(
        {
            0: passing("one") + "echo 'pv: RUN two'; echo last words",
            2: passing("three@domU") + "echo 'pv: DONE'",
        }
    )
    assert verdicts(results) == {"one": "PASS", "two": "FAIL", "three@domU": "PASS"}
    assert results["two"].details == "pv: RUN two\nlast words\n[the machine stopped]"


def test_a_test_that_the_guest_lacks_fails(run):
    results = run({0: passing("one", "two") + "echo 'pv: DONE'"})
    assert verdicts(results) == {"one": "PASS", "two": "PASS", "three@domU": "FAIL"}
    assert "built without it" in results["three@domU"].details


def test_a_test_that_the_sources_lack_is_an_error(run):
    with pytest.raises(Failure, match="ran four"):
        run({0: passing("four") + "echo 'pv: DONE'"})


def test_an_emulator_that_does_not_start_fails_every_test_with_its_message(run):
    results = run({0: "echo no such CPU >&2"})
    assert verdicts(results) == dict.fromkeys(["boot", "one", "two", "three@domU"], "FAIL")
    assert "no such CPU" in results["one"].details


def test_a_silent_machine_counts_as_hung(run):
    assert "no progress" in run({0: "exec sleep 600"}, timeout=0)["boot"].details


def test_a_long_choice_of_tests_is_split_to_fit_the_guests_command_line():
    chosen = [name for name in pv.tests(pv.FULL[0]) if name.endswith("@domU")]
    filters = runner.filters(pv.FULL[0], chosen)
    assert ",".join(filters).split(",") == chosen
    assert max(map(len, filters)) <= runner.MAX_FILTER


def test_the_quick_modes_reach_every_kind_of_machine():
    options = {word for mode in pv.QUICK for word in mode.options.split()}
    assert {"fast-paths=false", "pcid=false", "xpti=false"} <= options
    assert any(mode.debug for mode in pv.QUICK)
    assert any(mode.cpu.startswith("EPYC") for mode in pv.QUICK)
    for modes in (pv.QUICK, pv.FULL):
        assert any(mode.tracked and not mode.brief for mode in modes)
        assert len({mode.name for mode in modes}) == len(modes)
