"""Runs every comparison that this machine allows, and says which it could not."""

import argparse
import json
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

import twinshade as ts
from twinshade.cli.doctor import versions

from . import browser, handwritten, kernels, memory, models, startup
from .measuring import Row, Unavailable

SUITES: dict[str, Callable[[], Iterator[Row]]] = {
    "models": models.six_workloads,
    "startup": startup.first_result,
    "float16": models.half_precision,
    "memory": memory.peak_memory,
    "matmul": kernels.matmul,
    "bandwidth": kernels.bandwidth,
    "moves": kernels.moves,
    "algorithms": kernels.algorithms,
    "small-ops": kernels.small_ops,
    "training": kernels.training,
    "webgl": handwritten.webgl_hardware,
    "software-matmul": handwritten.software,
    "tfjs": browser.python_beside_tfjs,
    "export": browser.exported_beside_tfjs,
    "software-order": models.without_a_gpu,
    "cuda-graphs": models.cuda_graphs,  # last, since a failed capture can leave CUDA unusable
}


def _table(rows: list[Row]) -> Table:
    table = Table("Work", "Ours", "Peer", "Theirs", "Ratio", "Target", box=box.MARKDOWN)
    for row in rows:
        verdict = "" if row.target is None else f"{row.target:.2g}{'' if row.ratio >= row.target else ', missed'}"
        ours, theirs = (
            f"{value:.3g} {row.unit}" if value < 1000 else f"{value:,.0f} {row.unit}"
            for value in (row.ours, row.theirs)
        )
        table.add_row(row.work, ours, row.peer, theirs, f"{row.ratio:.2f}×", verdict)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"some of {', '.join(SUITES)}; all by default")
    parser.add_argument("--json", type=Path, help="also save the rows here")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"unknown suites {sorted(unknown)}; choose from {', '.join(SUITES)}")
    console = Console(markup=False, highlight=False, width=160)
    console.print(versions(), *(f"{device}, {device.driver}" for device in ts.devices()), sep="\n")
    rows, skipped, failed = [], [], []
    for name in arguments.suites or SUITES:
        try:
            with console.status(name):
                for row in SUITES[name]():
                    rows.append(row)
        except Unavailable as reason:
            skipped.append(f"Not run: {name} ({reason})")
        except Exception:  # the other suites' figures are still worth having
            traceback.print_exc()
            failed.append(f"FAILED: {name}")
        ts.clear_caches()
    console.print(_table(rows), *skipped, *failed, sep="\n")
    if arguments.json:
        arguments.json.write_text(json.dumps([row._asdict() for row in rows], indent=1), encoding="utf-8")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
