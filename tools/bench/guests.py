"""`make bench-guests`: a Linux guest's costs, against those on Xen with isolation off."""

import sys
from concurrent.futures import Executor

from . import guest_session
from .dom0 import OURS, XEN_OFF
from .guest_session import APART
from .meter import Run
from .verdicts import Results, compare, run_benchmark, save_profiles


def add_one_cpu_table(results: Results, ours: Run, xens: Run) -> None:
    results.add_table(
        ["Modelled cycles", "Xenolith", "Xen", "Ratio"],
        [
            [name, *compare(results, cost.cycles, xens.costs[name].cycles)]
            for name, cost in ours.costs.items()
            if not name.startswith(APART)
        ],
    )


def add_several_cpus_table(results: Results, ours: Run, xens: Run) -> None:
    rows = []
    for name, cost in ours.costs.items():
        if name.startswith(APART):
            other = xens.costs[name]
            rows.append(
                [
                    name.removeprefix(APART),
                    *compare(results, cost.instructions, other.instructions),
                    *compare(results, cost.ipis, other.ipis),
                    *compare(results, cost.flushes, other.flushes),
                ]
            )
    titles = ("Instructions", "IPIs", "Flushes")
    columns = [cell for title in titles for cell in (title, "Xen's", "Ratio")]
    results.add_table(["On several CPUs", *columns], rows)


def fill(results: Results, pool: Executor) -> None:
    ours, xens = pool.map(guest_session.measure, [OURS, XEN_OFF])
    add_one_cpu_table(results, ours, xens)
    add_several_cpus_table(results, ours, xens)
    results.figures = {OURS.name: ours.figures(), XEN_OFF.name: xens.figures()}
    save_profiles("guests", ours.profiles)


if __name__ == "__main__":
    sys.exit(run_benchmark("guests", fill))
