"""The limit on IPIs in `make bench-guests`, and the count of calls that it rests on."""

import re
import subprocess

import pytest

from bench import guest_session, ipis
from bench.ipis import Demand, allowed
from testbed import Failure, host

pytestmark = pytest.mark.no_hypervisor


def test_each_event_beyond_xens_count_may_take_an_ipi():
    assert allowed(2.0, Demand(operations=100, events=238, remote_flushes=0)) == 2.38


def test_events_add_to_the_ipis_of_shootdowns():
    assert allowed(3.0, Demand(operations=500, events=1, remote_flushes=1500)) == 3.002


def test_xens_count_is_allowed_when_linux_asks_for_less():
    assert allowed(4.2, Demand(operations=100, events=300, remote_flushes=0)) == 4.2


@pytest.mark.parametrize("events, flushes", [(200, 0), (238, 0), (0, 300), (1, 300)])
def test_one_redundant_ipi_in_a_whole_run_is_too_many(events, flushes):
    xens = 3.0 if flushes else 2.0
    assert (events + flushes + 1) / 100 > allowed(xens, Demand(100, events, flushes))


def test_only_shootdowns_are_allowed_ipis_for_flushes():
    assert {guest_session.vcpus_to_flush(name) for name, *_ in guest_session.TRANSFERS} == {0}
    assert {guest_session.vcpus_to_flush(name) for name, *_ in guest_session.SHOOTDOWNS} == {3}


def test_the_counted_function_has_one_caller_which_is_the_hypercall():
    sources = [path.read_text() for path in (host.TOP / "xen").rglob("*.c")]
    (caller,) = [text for text in sources if re.search(rf"(?m)^ .*\b{ipis.SEND_FUNCTION}\(", text)]
    assert "EVTCHNOP_send" in caller


def test_events_are_counted_in_every_inlined_copy_and_nowhere_else(tmp_path):
    source, elf = tmp_path / "send.c", tmp_path / "send.elf"
    source.write_text(
        f"volatile int sent;\nstatic void {ipis.SEND_FUNCTION}(void) {{ sent++; }}\n"
        f"void first(void) {{ {ipis.SEND_FUNCTION}(); }}\n"
        f"void second(void) {{ sent = 0; {ipis.SEND_FUNCTION}(); }}\n"
        "void other(void) { sent--; }\n"
    )
    host.call("gcc", "-O2", "-g", "-shared", "-fPIC", "-nostdlib", "-o", elf, source)
    rows = []
    for function, runs in {"first": 200, "second": 38, "other": 1000}.items():
        listing = subprocess.check_output(["objdump", f"--disassemble={function}", elf], text=True)
        for address in re.findall(r"(?m)^ +(\w+):\t", listing):
            rows += [(int(address, 16), "insn", runs), (int(address, 16), "walk", 5000)]
    assert ipis.demand({"operations": 100, "rows": rows}, 3, elf) == Demand(100, 238, 300)


def test_missing_symbols_are_named(tmp_path):
    with pytest.raises(Failure, match="none.elf is missing"):
        ipis.demand({"operations": 1, "rows": []}, 0, tmp_path / "none.elf")
