"""Tables whose cells are judged against targets, and the command that writes them."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

from testbed import host


def number(value: float) -> str:
    if value >= 1e7:
        return f"{value / 1e6:,.1f} M"
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


class Results:
    def __init__(self) -> None:
        self.tables: list[str] = []
        self.verdicts: list[bool] = []
        self.figures: dict[str, Any] = {}  # for the JSON file

    def judge(self, cell: str, met: bool) -> str:
        self.verdicts.append(met)
        return cell if met else f"{cell} MISSED"

    def add_table(self, heading: list[str], rows: Iterable[list[str]]) -> None:
        lines = [heading, ["---", *["--:"] * (len(heading) - 1)], *rows]
        self.tables.append("".join(f"| {' | '.join(cells)} |\n" for cells in lines))


def compare(results: Results, ours: float, xens: float) -> list[str]:
    return [number(ours), number(xens), results.judge(f"{ours / xens:.2f}", ours <= xens)]


def save_profiles(name: str, profiles: dict[str, Any]) -> None:
    """For tlbcpu/profile."""
    (host.BUILD / f"bench/{name}-profile.json").write_text(json.dumps(profiles))


def run_benchmark(name: str, fill: Callable[[Results, Executor], None]) -> int:
    """Writes NAME.md and NAME.json.  The status says whether every target is met."""
    parser = argparse.ArgumentParser(prog=f"make bench-{name}")
    parser.add_argument("--jobs", type=int, default=1, help="emulators to run at once")
    jobs = max(parser.parse_args().jobs, 1)
    folder = host.BUILD / "bench"
    folder.mkdir(parents=True, exist_ok=True)

    results = Results()
    host.unwind_on_signals()
    pool = ThreadPoolExecutor(jobs)
    try:
        fill(results, pool)
    except host.Failure as error:
        sys.exit(f"bench-{name}: {error}")
    finally:
        pool.shutdown(cancel_futures=True)

    text = "\n".join(results.tables)
    (folder / f"{name}.md").write_text(text)
    (folder / f"{name}.json").write_text(json.dumps(results.figures, indent=1))
    print(text)
    met, count = sum(results.verdicts), len(results.verdicts)
    print(f"{met} of {count} targets are met; the results are in {folder}")
    return 0 if met == count else 1
