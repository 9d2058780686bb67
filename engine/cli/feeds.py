"""A model and its inputs, from the command line: arrays, pictures, or random values."""

import argparse
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console

import twinshade as ts
from twinshade.importers.files import optional_import
from twinshade.importers.limits import check_shape
from twinshade.shared.dtypes import HostArray

_FREE_SIZE = 32  # of a free axis other than the first
_FREE_SIDE = 224  # of an image's
_RANGES = {
    "unit": lambda pixels: pixels / 255,
    "signed": lambda pixels: pixels / 127.5 - 1,
    "byte": lambda pixels: pixels,
    "imagenet": lambda pixels: (pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225),
}


def add_input_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "a model's inputs", "Those not given are random. NAME= is optional for the first."
    )
    add = group.add_argument
    add("-i", "--input", action="append", default=[], metavar="[NAME=]FILE", help="a .npy, a .npz or a picture")
    add("--shape", action="append", default=[], metavar="[NAME=]1,128", help="an input's shape, or a named axis's size")
    add("--pixels", choices=_RANGES, default="unit", help="for float inputs: 0 to 1, -1 to 1, 0 to 255, or ImageNet's")
    add("--precision", choices=("float32", "float16"), default="float32", help="in which to store values")


def load_model(arguments: argparse.Namespace) -> ts.Model:
    with Console(stderr=True).status("loading the model"):
        return ts.load(arguments.model, precision=arguments.precision)


def make_feed(model: ts.Model, arguments: argparse.Namespace) -> dict[str, HostArray]:
    """A value for each of the model's inputs, in their order."""
    inputs = _shaped(model, arguments.shape)
    feed: dict[str, HostArray] = {}
    for text in [*getattr(arguments, "files", ()), *arguments.input]:
        name, _, file = ("", "", text) if Path(text).exists() else text.rpartition("=")
        content = _read_arrays(Path(file)) if file.lower().endswith((".npy", ".npz")) else None
        if isinstance(content, dict):
            feed |= {_named(inputs, key): array for key, array in content.items()}
            continue
        name = _named(inputs, name or next((name for name in inputs if name not in feed), text))
        feed[name] = read_picture(Path(file), inputs[name], arguments.pixels) if content is None else content
    rng = np.random.default_rng(abs(getattr(arguments, "seed", 0)))
    return {name: feed[name] if name in feed else _random(info, rng) for name, info in inputs.items()}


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


def _read_arrays(path: Path) -> Any:
    try:
        content = np.load(path, allow_pickle=False)
        if isinstance(content, np.ndarray):
            return content
        with content:
            return dict(content)
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise ts.InputError(f"{path} is not a readable NumPy file of numbers: {error}") from None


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


def read_picture(path: Path, info: ts.TensorInfo, pixels: str = "unit") -> HostArray:
    """The picture upright, in the input's size, channels and layout. What is transparent is white."""
    library, operations = (
        optional_import(f"PIL.{name}", "pillow", "reading a picture") for name in ("Image", "ImageOps")
    )
    shape = info.shape or (1, None, None, 3)
    if len(shape) not in (3, 4):
        raise ts.InputError(f"{path} is taken for a picture, but the model's input is {info}; give a .npy file")
    channels_first = shape[-3] in (1, 3, 4) and shape[-1] not in (1, 3, 4)
    channels, height, width = shape[-3:] if channels_first else (shape[-1], *shape[-3:-1])
    try:
        with library.open(path) as opened:
            picture = operations.exif_transpose(opened)
            if picture.mode.startswith("I"):  # 16-bit grey, which convert would clip
                picture = library.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
            picture = picture.convert("RGBA")
    except (OSError, ValueError, library.DecompressionBombError) as error:
        raise ts.InputError(f"{path} is not a .npy file, a .npz file or a readable picture: {error}") from None
    if channels != 4:
        white = library.new("RGBA", picture.size, "white")
        picture = library.alpha_composite(white, picture).convert("L" if channels == 1 else "RGB")
    size = [n if isinstance(n, int) else own for n, own in zip((width, height), picture.size, strict=True)]
    values = np.atleast_3d(np.asarray(picture.resize(size, library.Resampling.BILINEAR)))
    if info.dtype is None or info.dtype.kind == "f":
        values = _RANGES[pixels](values).astype(np.float32)
    values = np.moveaxis(values, -1, 0) if channels_first else values
    return values[None] if len(shape) == 4 else values
