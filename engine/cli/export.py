"""`twinshade export`."""

import argparse
import json
from pathlib import Path
from typing import Any

from rich.console import Console

import twinshade as ts
from twinshade.exporting.directories import MANIFEST

from .feeds import add_input_options, load_model, make_feed


def add_command(commands: Any) -> None:
    parser = commands.add_parser("export", help="write a model as a directory that runs in a browser")
    parser.add_argument("model", metavar="MODEL", help="a model's file, folder or hf:// address")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIRECTORY", help="where to write it")
    add_input_options(parser)
    add = parser.add_argument
    add("--dynamic", action="append", metavar="AXIS", help="a named axis that each run chooses, up to the example's")
    add("--state", action="append", default=[], metavar="INPUT=OUTPUT", help="an input that an output feeds")
    parser.set_defaults(handler=export)


def export(arguments: argparse.Namespace) -> int:
    if wrong := [text for text in arguments.state if "=" not in text]:
        raise ts.ArgumentError(f"--state {wrong[0]}: write an input and the output that feeds it, such as h=next_h")
    state: dict[Any, Any] = dict(text.split("=", 1) for text in arguments.state)
    model = load_model(arguments)
    feed = make_feed(model, arguments, zeros=state)
    with Console(stderr=True).status("writing both plans, and running the example on cpu"):
        ts.export(model, feed, arguments.output, dynamic=arguments.dynamic, state=state)
    for name, array in feed.items():
        print(f"input {name!r}: {list(array.shape)}")
    manifest = json.loads((arguments.output / MANIFEST).read_bytes())
    for length in manifest["lengths"]:
        print(f"length {length['name']!r}: from {length['min']} to {length['max']}")
    if manifest["readBacks"]:
        print(f"its loops read back: {', '.join(manifest['readBacks'])}")
    print(f"Wrote {arguments.output}. To try it, run `python -m http.server --bind 127.0.0.1` there.")
    return 0
