"""`twinshade run`, `twinshade shader` and `twinshade parity MODEL`."""

import argparse
import io
import time
import zipfile
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console

import twinshade as ts
from twinshade import backends
from twinshade.runtime.staging import write_whole
from twinshade.shared.definitions.op import identifier

from .feeds import add_input_options, load_model, make_feed
from .terminal import literal_console

_SUFFIXES = {"webgpu": "wgsl", "webgl": "glsl"}


def add_commands(commands: Any) -> None:
    run = commands.add_parser("run", help="run a model, describe its outputs and save them")
    shader = commands.add_parser("shader", help="write out the programs that a model compiles to")
    for parser, handler in ((run, run_model), (shader, write_shaders)):
        parser.add_argument("model", metavar="MODEL", help="a model's file, folder or hf:// address")
        parser.add_argument("--seed", type=int, default=0, help="for random inputs")
        add_input_options(parser)
        parser.set_defaults(handler=handler)
    run.add_argument("files", nargs="*", metavar="[NAME=]FILE", help="inputs, as for --input")
    run.add_argument("-o", "--output", type=Path, default=".", metavar="FILE.npz", help="or a folder for outputs.npz")
    run.add_argument("--node", action="append", metavar="NAME", help="give this node's or layer's value instead")
    run.add_argument("--backend", choices=backends.NAMES, help="in place of TWINSHADE_BACKEND")
    shader.add_argument("-o", "--output", type=Path, metavar="FOLDER", help="a file for each program; else print them")
    shader.add_argument("--backend", choices=_SUFFIXES, help="only this language")


def _say(text: Any = "", style: str | None = None) -> None:
    """Names come from the model's file, so they are shown as they are and cannot steer the terminal."""
    shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))
    literal_console().print(shown, style=style)


def run_model(arguments: argparse.Namespace) -> int:
    model = load_model(arguments)
    _say(model)
    feed = make_feed(model, arguments)
    if arguments.backend:
        ts.set_backend(arguments.backend)
    with Console(stderr=True).status("compiling and running"):
        start = time.perf_counter()
        outputs = _arrays(model.run(feed, arguments.node))
        seconds = time.perf_counter() - start
    _say(f"\nRan on {ts.current_device()} in {seconds:.2f} s, compiling included.")
    for role, arrays in (("input ", feed), ("output", outputs)):
        for name, array in arrays.items():
            _say(f"  {role}  {name}: {array.dtype} {list(array.shape)}{_statistics(array)}")
    path = arguments.output
    if path.is_dir():  # the name is ours, so it must not be that of a file already there
        names = (path / (f"outputs-{number}.npz" if number else "outputs.npz") for number in count())
        path = next(name for name in names if not name.exists())
    _save(path, outputs)
    _say(f"Saved {path}", "green")
    return 0


def _arrays(outputs: dict[str, Any]) -> dict[str, Any]:
    """With each item of a sequence under a name of its own."""
    arrays: dict[str, Any] = {}
    for name, value in outputs.items():
        if isinstance(value, list):
            arrays |= _arrays({f"{name}[{number}]": item for number, item in enumerate(value)})
        elif value is not None:
            arrays[name] = value
    return arrays


def _statistics(array: Any) -> str:
    if array.size <= 4 or array.dtype.kind == "c":
        return f", {np.array2string(array.reshape(-1), precision=4, threshold=4)}"
    with np.errstate(all="ignore"):
        top = ", ".join(str(i) for i in np.unravel_index(array.argmax(), array.shape))
        least, most, mean = float(array.min()), float(array.max()), array.mean(dtype=float)
    return f", from {least:.4g} to {most:.4g} at [{top}], mean {mean:.4g}"


def _save(path: Path, arrays: dict[str, Any]) -> None:
    """All at once or not at all. `np.savez` would take an output named `file` for its own argument."""
    content = io.BytesIO()
    if path.suffix == ".npy":
        if len(arrays) != 1:
            raise ts.ArgumentError(f"{path} can hold one array, and there are {len(arrays)}; name a .npz file")
        np.save(content, *arrays.values())
    else:
        with zipfile.ZipFile(content, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, content.getbuffer())


def model_parity(arguments: argparse.Namespace) -> int:
    model = load_model(arguments)
    _say(model)
    feed = make_feed(model, arguments)
    with Console(stderr=True).status("running on each backend"):
        report = ts.parity(model, *feed.values())
    _say(report, None if report.ok else "red")
    return 0 if report.ok else 1


def _launches(model: ts.Model, feed: dict[str, Any], backend: str) -> Sequence[Any]:
    """Made without a device, unless the data decides the model's plans and so it has to run."""
    try:
        return ts.explain(model, *feed.values(), backend=backend).launches
    except ts.TraceError:
        with ts.use_backend(backend), ts.profile() as profile:
            model.run(feed)
        return [launch for launch in profile.launches if launch.backend == backend]


def write_shaders(arguments: argparse.Namespace) -> int:
    model = load_model(arguments)
    feed = make_feed(model, arguments)
    for backend in [arguments.backend] if arguments.backend else _SUFFIXES:
        with Console(stderr=True).status(f"generating for {backend}"):
            launches = _launches(model, feed, backend)
        programs = {launch.source: launch.ops for launch in reversed(launches)}
        for number, source in enumerate(dict.fromkeys(launch.source for launch in launches)):
            name = f"{number:03}_{identifier('_'.join(programs[source]))}.{_SUFFIXES[backend]}"
            if arguments.output:
                arguments.output.mkdir(parents=True, exist_ok=True)
                (arguments.output / name).write_text(source, encoding="utf-8")
            else:
                print(f"// {name}\n{source}")
        if arguments.output:
            _say(f"{backend}: {len(launches)} launches of {len(programs)} programs, written to {arguments.output}")
    return 0
