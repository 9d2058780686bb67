"""A model and its inputs, from the command line: arrays, pictures, or random values."""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from rich.console import Console

import twinshade as ts
from twinshade.importers.inputs import PIXEL_RANGES, read_input
from twinshade.importers.limits import check_shape
from twinshade.importers.model import PRECISIONS
from twinshade.shared.dtypes import HostArray

_FREE_SIZE = 32  # of a free axis other than the first
_FREE_SIDE = 224  # of an image's


def add_input_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "a model's inputs", "Those not given are random. NAME= is optional for the first."
    )
    add = group.add_argument
    add("-i", "--input", action="append", default=[], metavar="[NAME=]FILE", help="a .npy, a .npz or a picture")
    add("--shape", action="append", default=[], metavar="[NAME=]1,128", help="an input's shape, or a named axis's size")
    add(
        "--pixels",
        choices=PIXEL_RANGES,
        default="unit",
        help="for float inputs: 0 to 1, -1 to 1, 0 to 255, or ImageNet's",
    )
    add("--precision", choices=PRECISIONS, default="float32", help="as for ts.load")


def load_model(arguments: argparse.Namespace) -> ts.Model:
    with Console(stderr=True).status("loading the model"):
        return ts.load(arguments.model, precision=arguments.precision)


def make_feed(model: ts.Model, arguments: argparse.Namespace, zeros: Iterable[str] = ()) -> dict[str, HostArray]:
    """A value for each of the model's inputs, in their order. Those in or under `zeros` are never random."""
    inputs = _shaped(model, arguments.shape)
    feed: dict[str, HostArray] = {}
    for text in [*getattr(arguments, "files", ()), *arguments.input]:
        name, _, file = ("", "", text) if Path(text).exists() else text.rpartition("=")
        name = _named(inputs, name or next((name for name in inputs if name not in feed), next(iter(inputs), "")))
        content = read_input(Path(file), inputs[name], arguments.pixels)
        feed |= {_named(inputs, key): x for key, x in content.items()} if isinstance(content, dict) else {name: content}
    rng = np.random.default_rng(abs(getattr(arguments, "seed", 0)))
    made = {name: _random(info, rng) for name, info in inputs.items() if name not in feed}
    starts = tuple(f"{name}." for name in zeros)
    feed |= {name: np.zeros_like(x) if f"{name}.".startswith(starts) else x for name, x in made.items()}
    return {name: feed[name] for name in inputs}


def _named(inputs: dict[str, ts.TensorInfo], key: str) -> str:
    name = key if key in inputs else key.removesuffix(":0")
    if name not in inputs:
        raise ts.InputError(f"the model has no input {key!r}; it takes {'; '.join(map(str, inputs.values()))}")
    return name


def _shaped(model: ts.Model, options: list[str]) -> dict[str, ts.TensorInfo]:
    inputs = {info.name: info for info in model.inputs}
    for text in options:
        key, _, sizes = text.rpartition("=")
        try:
            shape = tuple(int(size) for size in sizes.replace("x", ",").split(",") if size)
        except ValueError:
            raise ts.ArgumentError(f"--shape {text}: write a name and whole numbers, such as input=1,128") from None
        if key not in inputs and len(shape) == 1 and any(key in (info.shape or ()) for info in inputs.values()):
            for name, info in inputs.items():
                inputs[name] = info._replace(
                    shape=info.shape and tuple(shape[0] if n == key else n for n in info.shape)
                )
            continue
        name = _named(inputs, key or next(iter(inputs), ""))
        named = {n: size for n, size in zip(inputs[name].shape or (), shape, strict=False) if isinstance(n, str)}
        inputs[name] = inputs[name]._replace(shape=shape)
        for other, info in inputs.items():  # inputs that share an axis's name follow
            inputs[other] = info._replace(shape=info.shape and tuple(named.get(str(n), n) for n in info.shape))
    return inputs


def _random(info: ts.TensorInfo, rng: np.random.Generator) -> HostArray:
    """Floats from 0 to 1. Integers are ones, which suits masks and lengths, unless they look like pixels or tokens."""
    if info.shape is None:
        raise ts.InputError(f"the model does not say what shape {info.name!r} has; give it with --shape")
    free = _FREE_SIDE if len(info.shape) == 4 and 3 in (info.shape[1], info.shape[3]) else _FREE_SIZE
    shape = [n if isinstance(n, int) else free if axis else 1 for axis, n in enumerate(info.shape)]
    check_shape(f"input {info.name!r}", shape)
    dtype = np.dtype(np.float32) if info.dtype is None else info.dtype
    if dtype.kind in "iu" and len(shape) == 4:
        return rng.integers(0, 256, shape).astype(dtype)
    if dtype.kind in "iu" and info.name == "input_ids":
        return rng.integers(1, 32, shape).astype(dtype)
    return np.ones(shape, dtype) if dtype.kind in "biu" else np.asarray(rng.random(shape, np.float32), dtype)
