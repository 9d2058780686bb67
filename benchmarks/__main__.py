"""Runs every comparison that this machine allows, and says which it could not."""

import argparse
import json
import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

import twinshade as ts
from twinshade.cli.doctor import versions

from . import (
    arrays,
    browser,
    handwritten,
    kernels,
    language,
    memory,
    models,
    npbench,
    pytorch,
    pytorch_startup,
    startup,
    state,
    tuning,
    wide,
)
from .measuring import Row, Unavailable

SUITES: dict[str, Callable[..., Iterator[Row]]] = {
    "architectures": models.many_architectures,
    "first-results": startup.first_result_of_architectures,
    "models": models.six_workloads,
    "startup": startup.first_result,
    "float16": models.half_precision,
    "float16-compute": models.half_arithmetic,
    "float16-matmul": kernels.half_matmul,
    "memory": memory.peak_memory,
    "matmul": kernels.matmul,
    "bandwidth": kernels.bandwidth,
    "moves": kernels.moves,
    "attention": kernels.attention,
    "arrays": arrays.beside_cupy,
    "float64": wide.beside_cupy,
    "npbench": npbench.beside_numpy_and_cupy,
    "small-ops": kernels.small_ops,
    "training": kernels.training,
    "torch": pytorch.small_models,
    "torch-architectures": pytorch.many_architectures,
    "torch-training": pytorch.training,
    "torch-startup": pytorch_startup.first_results,
    "lengths": state.changing_lengths,
    "writes": state.writes,
    "recurrence": state.recurrence,
    "packed": state.packed_memory,
    "n-body": state.bodies,
    "planning": state.planning,
    "text": language.beside_llama_cpp,
    "text-start": language.first_token,
    "text-quantize": language.cost_of_quantize,
    "text-webgl": language.on_webgl,
    "webgl": handwritten.webgl_hardware,
    "software-matmul": handwritten.software,
    "tfjs": browser.python_beside_tfjs,
    "export": browser.exported_beside_tfjs,
    "software-order": models.without_a_gpu,
    "tuning": tuning.on_hardware,
    "software-tuning": tuning.on_software,
    "cuda-graphs": models.cuda_graphs,  # last, since a failed capture can leave CUDA unusable
}


def _table(rows: list[Row]) -> Table:
    table = Table("Work", "Ours", "Peer", "Theirs", "Ratio", "Target", box=box.MARKDOWN)
    for row in rows:
        verdict = "" if row.target is None else f"{row.target:.3g}{'' if row.ratio >= row.target else ', missed'}"
        ours, theirs = (
            f"{value:.3g} {row.unit}" if value < 1000 else f"{value:,.0f} {row.unit}"
            for value in (row.ours, row.theirs)
        )
        table.add_row(row.work, ours, row.peer, theirs, f"{row.ratio:.2f}×", verdict)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"some of {', '.join(SUITES)}; all by default")
    parser.epilog = "A suite of many cases takes some by name, as in architectures:vit,bert or arrays:sort."
    parser.add_argument("--json", type=Path, help="also save the rows here")
    arguments = parser.parse_args()
    if unknown := {suite.partition(":")[0] for suite in arguments.suites} - set(SUITES):
        parser.error(f"unknown suites {sorted(unknown)}; choose from {', '.join(SUITES)}")
    console = Console(markup=False, highlight=False, width=160)
    console.print(versions(), *(f"{device}, {device.driver}" for device in ts.devices()), sep="\n")
    rows, skipped, failed = [], [], []
    for suite in arguments.suites or SUITES:
        name, _, cases = suite.partition(":")
        try:
            with console.status(name):
                for row in SUITES[name](*filter(None, cases.split(","))):
                    rows.append(row)
                    print(f"{row.work}: {row.ours:.3g} {row.unit}, {row.ratio:.2f}× {row.peer}", file=sys.stderr)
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
    with tempfile.TemporaryDirectory() as cache:  # so that nothing which was tuned here counts
        os.environ["TWINSHADE_CACHE"] = cache
        main()
