"""`twinshade export`."""

import argparse
from pathlib import Path
from typing import Any

from rich.console import Console

import twinshade as ts

from .feeds import add_input_options, load_model, make_feed


def add_command(commands: Any) -> None:
    parser = commands.add_parser("export", help="write a model as a directory that runs in a browser")
    parser.add_argument("model", metavar="MODEL", help="a model's file, folder or hf:// address")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIRECTORY", help="where to write it")
    add_input_options(parser)
    parser.set_defaults(handler=export)


def export(arguments: argparse.Namespace) -> int:
    model = load_model(arguments)
    feed = make_feed(model, arguments)
    with Console(stderr=True).status("writing both plans, and running the example on cpu"):
        ts.export(model, feed, arguments.output)
    for name, array in feed.items():
        print(f"input {name!r}: {list(array.shape)}")
    print(f"Wrote {arguments.output}. To try it, run `python -m http.server --bind 127.0.0.1` there.")
    return 0
