"""`twinshade parity` without a model: the op cases on this machine, as a table for a bug report."""

import argparse
from collections import Counter, defaultdict

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table

import twinshade as ts
from twinshade import backends
from twinshade.testing.cases import families, family_cases

from .doctor import versions
from .terminal import literal_console


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--family", action="append", choices=families(), help="without a model: only these op cases")
    parser.add_argument("--seed", type=int, default=0, help="for the shapes and the random data")


def run_cases(arguments: argparse.Namespace) -> int:
    console = literal_console()
    console.print(versions())
    names, failures = [], []
    for name in backends.NAMES:
        try:
            with ts.use_backend(name):
                console.print(f"{ts.current_device()}, {ts.current_device().driver}")
            names.append(name)
        except ts.BackendError as error:
            failures.append(str(error))
    chosen = arguments.family or families()
    cases = [(family, case) for family in chosen for case in family_cases(family, abs(arguments.seed))]
    passed: Counter[tuple[str, str]] = Counter()
    worst: dict[tuple[str, str], float] = defaultdict(float)
    for family, case in track(cases if names else [], "op cases", console=Console(stderr=True), transient=True):
        report, differences = case.run(names)
        for name in names:
            wrong = [report.results[name].error] if name not in differences else []
            wrong += [str(difference) for difference in differences.get(name, ()) if not difference.ok]
            failures += [f"{family}, {case.name}, on {name}: {problem}" for problem in wrong]
            passed[family, name] += not wrong
            worst[family, name] = max([worst[family, name], *(d.absolute for d in differences.get(name, ()))])
        if not report.ok:
            failures.append(f"{family}, {case.name}: {report}")
    table = Table("family", "cases", *names, box=box.MARKDOWN, caption="cases that match NumPy (largest error)")
    for family, count in Counter(family for family, _ in cases).items():
        table.add_row(family, str(count), *(f"{passed[family, n]} ({worst[family, n]:.0e})" for n in names))
    console.print(table)
    for failure in failures:
        console.print(failure, style="red")
    console.print(f"parity: {'FAILED' if failures else 'ok'}")
    return 1 if failures else 0
