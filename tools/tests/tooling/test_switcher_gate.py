"""What the emulator's check of barriers cannot see of the gate (I6), in the code as linked."""

import re
import struct
import subprocess

import pytest

from testbed import host
from tests.tooling.test_switcher import Switcher, disassemble

ELF = host.BUILD / "xenolith.elf"
CACHE_LINE = 64
RETURN_STACK_ENTRIES = 32
REGISTERS = {f"%e{name}" for name in ("ax", "bx", "cx", "dx", "si", "di", "bp")}
REGISTERS |= {f"%r{number}d" for number in range(8, 16)}
# The handlers that a guest's registers could reach, and the registers that hold their arguments.
HANDLERS = {
    "handle_syscall": set(),
    "handle_guest_trap": set(),
    "handle_view_hypercall": set(),
    "handle_view_page_fault": set(),
    "handle_leaving_view": set(),
    "handle_async_event": set(),
    "handle_double_fault": {"%edi", "%esi", "%edx"},
}


@pytest.fixture(scope="module")
def switcher():
    return Switcher(ELF)


@pytest.fixture(scope="module")
def text(switcher):
    """The switcher's code and all that follows it."""
    start, end = switcher.symbols["switcher_code_start"], switcher.symbols["text_end"]
    return list(disassemble(ELF, start, end))


@pytest.mark.parametrize("handler", HANDLERS)
def test_no_guest_register_reaches_c(switcher, text, handler):
    address = switcher.symbols[handler]
    calls = [at for at, each in enumerate(text) if each.name == "call" and each.target == address]
    assert calls
    for at in calls:
        before = text[at - len(REGISTERS) - 1:at]
        pairs = [each.operands.split(",") for each in before if each.name == "xor"]
        assert {one for one, other in pairs if one == other} == REGISTERS - HANDLERS[handler]


def test_every_indirect_branch_is_a_retpoline(text):
    assert len(text) > 10000
    assert [each for each in text if re.match(r"(\w+ +)?\*", each.operands)] == []


def test_every_return_can_be_moved(switcher, text, tmp_path):
    table = tmp_path / "table"
    subprocess.check_call(["objcopy", "-O", "binary", "-j", ".returns", ELF, table])
    start, end = switcher.symbols["__start_return_sites"], switcher.symbols["__stop_return_sites"]
    distances = struct.iter_unpack("<i", table.read_bytes()[start - end:])
    sites = {start + 4 * row + distance for row, (distance,) in enumerate(distances)}
    returns = [each for each in text if re.search(r"\bret\b", f"{each.name} {each.operands}")]
    assert len(returns) > 500
    assert [each for each in returns if each.address not in sites] == []


def test_the_returns_that_are_never_moved_are_well_placed(text):
    fixed = [each for each in text if each.function in ("run_barriers", "aligned_return")]
    places = [each.address % CACHE_LINE for each in fixed if each.name == "ret"]
    assert len(places) == 4 and min(places) >= CACHE_LINE // 2


def test_a_barrier_cannot_be_skipped_speculatively(switcher):
    """Every way through run_barriers ends in the only return that follows a pop."""
    names = [each.name for each in switcher.code if each.function == "run_barriers"]
    assert "lfence pop pop pop pop ret" in " ".join(names)


def test_a_double_fault_runs_the_barriers_before_it_loads_a_root(switcher):
    code = [each for each in switcher.code if each.function == "double_fault"]
    first = next(each for each in code if each.name == "call" or "%cr3" in each.operands)
    assert first.target == switcher.symbols["run_barriers"]


def test_a_return_to_a_process_can_scrub_the_divider(switcher):
    """The emulator sees only secrets of other domains, and this one is the guest kernel's."""
    own = {each.address for each in switcher.code if each.function == "fast_iret"}
    code = switcher.code
    detours = [code[at:at + 4] for at, each in enumerate(code) if each.name == "div"]
    assert [each for each in detours if each[-1].name == "jmp" and each[-1].target in own]


def test_an_nmi_puts_back_the_spec_ctrl_that_it_found(switcher):
    """No guest sees this in the emulator: each NMI there leads to an interrupt and its exit."""
    steps = ("rdmsr", "call", "wrmsr")
    halves = ("async_event", "return_from_async_event")
    code = [each for each in switcher.code if each.function in halves]
    assert tuple(each.name for each in code if each.name in steps) == steps


def jumps_back_to(text, function, *steps):
    """Whether some detour has these instructions in a row, and then goes back to the function."""
    own = {each.address for each in text if each.function == function}
    for detour in {each.function for each in text if each.name == "jmp" and each.target in own}:
        names = " ".join(each.name for each in text if each.function == detour)
        if detour.startswith("detour_") and names.startswith(" ".join(steps)):
            return True
    return False


def test_a_trap_that_seems_to_be_the_hypervisors_can_be_fenced(text):
    assert jumps_back_to(text, "save_hypervisor_trap", "lfence", "call")


def test_a_fault_of_the_switcher_passes_the_gate_on_its_way_to_the_panic(text):
    assert jumps_back_to(text, "fault_without_fixup", "lea", "call")


def test_a_machine_check_clears_the_buffers_before_it_returns_to_an_nmi(switcher):
    names = [each.name for each in switcher.code if each.function == "return_to_nmi_handler"]
    assert names[-3:-1] == ["verw", "popf"]


def functions_with(text, instruction):
    """Those that hold the instruction, and all that they were inlined into."""
    addresses = [f"{each.address:x}" for each in text if each.name == instruction]
    command = ["addr2line", "--functions", "--inlines", "-e", ELF, *addresses]
    lines = subprocess.check_output(command, text=True).splitlines()
    return {name.partition(".")[0] for name in lines[::2]}


# The host tests see where C calls these, but have stand-ins for the instructions.
@pytest.mark.parametrize(
    "function, instruction", [("arch_stop_speculation", "lfence"), ("hw_clear_cpu_buffers", "verw")]
)
def test_the_barriers_of_c_are_in_the_image(text, function, instruction):
    assert function in functions_with(text, instruction)


def test_a_live_update_drops_the_guests_predictions(switcher, text):
    """Nothing else calls this function, and the compiler may inline it."""
    address = switcher.symbols.get("gate_forget_guests")
    if address:
        assert any(each.name == "call" and each.target == address for each in text)
    else:
        assert "gate_forget_guests" in functions_with(text, "lfence")


def test_a_refill_by_c_fills_the_whole_return_stack(text):
    letters = {"call": "c", "add": "a", "lfence": "f"}
    code = "".join(letters.get(each.name, ".") for each in text)
    refills = re.findall("c{8,}af", code)
    assert refills and min(each.count("c") for each in refills) >= RETURN_STACK_ENTRIES


def test_a_thread_that_slept_without_ibrs_has_it_back_before_it_returns(text):
    names = " ".join(each.name for each in text)
    assert re.search("wrmsr (mov |xor )+monitor (mov |inc )+mwait (mov )+wrmsr", names)
