"""`twinshade bench MODEL` and `twinshade tune MODEL`: how long a model takes here, and making that shorter."""

import argparse
import statistics
import time
from typing import Any

from rich.console import Console

import twinshade as ts
from twinshade.runtime.cache_folder import folder

from .feeds import add_input_options, load_model, make_feed

_ENOUGH_SECONDS = 3


def add_commands(commands: Any) -> None:
    timing = commands.add_parser("bench", help="time a model from NumPy in to NumPy out, and each of its launches")
    tuning = commands.add_parser("tune", help="find and remember the quickest schedules for a model on this device")
    for parser, handler in ((timing, bench), (tuning, tune)):
        parser.add_argument("model", metavar="MODEL", help="a model's file, folder or hf:// address")
        add_input_options(parser)
        parser.set_defaults(handler=handler)
    timing.add_argument("--trace", metavar="FILE.json", help="also save a Chrome trace of one run")
    tuning.add_argument("--seconds", type=float, default=60, help="after which no trial starts (default: 60)")


def tune(arguments: argparse.Namespace) -> int:
    if folder() is None:
        raise ts.ArgumentError(
            "tune: TWINSHADE_CACHE is off, so nothing could be remembered; unset it or name a folder"
        )
    model = load_model(arguments)
    print(ts.tune(model.run, make_feed(model, arguments), seconds=arguments.seconds), ts.current_device(), sep="\n")
    return 0


def bench(arguments: argparse.Namespace) -> int:
    model = load_model(arguments)
    feed = make_feed(model, arguments)
    seconds: list[float] = []
    with Console(stderr=True).status("compiling and running"):
        while len(seconds) < 4 or (len(seconds) < 200 and sum(seconds[1:]) < _ENOUGH_SECONDS):
            start = time.perf_counter()
            model.run(feed)
            seconds.append(time.perf_counter() - start)
        with ts.profile() as profile:
            model.run(feed)
    first, *later = seconds
    print(profile, ts.current_device(), sep="\n\n")
    print(f"first run {first:.2f} s; then {statistics.median(later) * 1e3:.2f} ms, the median of {len(later)}")
    print(f"peak device memory {ts.memory().peak_bytes / 1e6:.1f} MB")
    if arguments.trace:
        profile.save(arguments.trace)
    return 0
