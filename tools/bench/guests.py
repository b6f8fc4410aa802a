"""`make bench-guests`: a Linux guest's costs, against those on Xen with isolation off."""

import os
import sys
from concurrent.futures import Executor

from . import guest_session, ipis, meter, peers
from .dom0 import OURS, XEN_OFF
from .guest_session import APART
from .meter import Run
from .verdicts import Results, compare, number, run_benchmark, save_profiles


def add_one_cpu_table(results: Results, ours: Run, xens: Run) -> None:
    results.add_table(
        ["Modelled cycles", "Xenolith", "Xen", "Ratio"],
        [
            [name, *compare(results, cost.cycles, xens.costs[name].cycles)]
            for name, cost in ours.costs.items()
            if not name.startswith(APART)
        ],
    )


def ipi_cells(results: Results, name: str, ours: Run, xens: Run) -> list[str]:
    taken, xens_taken = ours.costs[name].ipis, xens.costs[name].ipis
    events = ipis.our_events(ours.profiles[name], meter.image_of(OURS).with_suffix(".elf"))
    events_on_xen = ipis.xens_events(xens.profiles[name], peers.debian_xen_symbols())
    limit = ipis.allowed(xens_taken, events, events_on_xen)
    verdict = results.judge(number(limit), ipis.is_within(taken, limit))
    return [number(taken), number(xens_taken), verdict]


def add_several_cpus_table(results: Results, ours: Run, xens: Run) -> None:
    rows = []
    for name, cost in ours.costs.items():
        if name.startswith(APART):
            other = xens.costs[name]
            rows.append(
                [
                    name.removeprefix(APART),
                    *compare(results, cost.instructions, other.instructions),
                    *ipi_cells(results, name, ours, xens),
                    *compare(results, cost.flushes, other.flushes),
                ]
            )
    columns = ["Instructions", "Xen's", "Ratio", "IPIs", "Xen's", "At most"]
    columns += ["Flushes", "Xen's", "Ratio"]
    results.add_table(["On several CPUs", *columns], rows)


def fill(results: Results, pool: Executor) -> None:
    loads = os.environ.get("LOADS", "").strip() != "0"
    ours, xens = pool.map(lambda system: guest_session.measure(system, loads), [OURS, XEN_OFF])
    add_one_cpu_table(results, ours, xens)
    if loads:
        add_several_cpus_table(results, ours, xens)
    results.figures = {OURS.name: ours.figures(), XEN_OFF.name: xens.figures()}
    save_profiles("guests", ours.profiles)


if __name__ == "__main__":
    sys.exit(run_benchmark("guests", fill))
