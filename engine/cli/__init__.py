"""The `twinshade` command."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from functools import partial

import twinshade as ts

from . import bench, cases, chat, doctor, export, feeds, models
from .terminal import allow_any_character, literal_console


def _parity(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> int:
    has_model = arguments.model is not None
    for name in ("family",) if has_model else ("input", "shape", "pixels", "precision"):
        if getattr(arguments, name) != parser.get_default(name):
            note = f"twinshade: --{name} is ignored {'with' if has_model else 'without'} a model"
            literal_console(stderr=True).print(note, style="yellow")
    return models.model_parity(arguments) if has_model else cases.run_cases(arguments)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="twinshade",
        description="Arrays and models on any GPU. TWINSHADE_BACKEND and TWINSHADE_DEVICE choose where they run.",
    )
    parser.add_argument("--version", action="version", version=f"twinshade {ts.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    doctor.add_command(commands)
    parity = commands.add_parser(
        "parity",
        help="compare the backends on the op cases, or on a model",
        epilog="With a model, --family is ignored. Without one, so are the options for its inputs and precision.",
    )
    parity.add_argument("model", nargs="?", metavar="MODEL", help="a model's file, folder or hf:// address")
    cases.add_options(parity)
    feeds.add_input_options(parity)
    parity.set_defaults(handler=partial(_parity, parity))
    models.add_commands(commands)
    chat.add_command(commands)
    export.add_command(commands)
    bench.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # the process is ours
        allow_any_character()
        atexit.register(gc.freeze)  # its last collections would take a tenth of a second
    arguments = _parser().parse_args(argv)
    try:
        return int(arguments.handler(arguments))
    except BrokenPipeError:  # the reader has all that it wants, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail too
        return 141
    except (ts.TwinshadeError, OSError) as error:
        literal_console(stderr=True).print(f"twinshade: {error}", style="red")
        return 2
    except KeyboardInterrupt:
        return 130
