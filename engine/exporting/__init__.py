"""Writing a function or a model as a directory that a web page can run. docs/export.md gives the format."""

import json
import os
import re
from collections.abc import Callable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from twinshade.shared.errors import ArgumentError
from twinshade.transforms.given import check_callable

from . import directories
from .encoding import PLANS, Archive, manifest_record, plans_record
from .signature import Signature
from .variants import capture_all

__all__ = ["export"]

VERSION = 2  # of the format; runtime/versions.js has the same number
_RUNTIME = (
    "files.js",
    "versions.js",
    "tensors.js",
    "lengths.js",
    "webgl.js",
    "webgpu.js",
    "replay.js",
    "model.js",
    "load.js",
)
_SOURCE_ONLY = re.compile(r"^import [^\n]*\n|/\*\*.*?\*/\s*", re.DOTALL | re.MULTILINE)  # imports and types
_PAGE = ("index.html", "index.js", "model.d.ts")


def export(
    fn_or_model: Callable[..., Any],
    example_args: Any,
    directory: str | os.PathLike[str],
    *,
    dynamic: Any = None,
    state: Mapping[int | str, int | str] | None = None,
) -> Path:
    """Write a function or a model, for arguments like `example_args`, as a directory that runs in a browser.

    It holds `model.js`, the WebGPU and WebGL2 plans, the weights and an `index.html` that tries them. The
    inputs are the arrays and floats among the arguments, as for `jit`; a model also takes a dict by name.
    No device is needed. An earlier export is replaced, and no other file ever is.

    `dynamic` marks lengths as for `jit`, whose own it replaces; for a model it may also list named axes, or be True
    for all of them. Each may then be anything up to the example's, rounded up to a power of two.

    `state` maps arguments to the outputs that replace them, both by position or name. They stay on the device
    between runs, start as in the example, and are written in place where they can be.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     (ts.export(ts.tanh, [np.ones((2, 3))], folder) / "model.js").exists()
    True
    """
    check_callable(fn_or_model, "export")
    if not isinstance(directory, str | os.PathLike) or not os.fspath(directory):
        raise ArgumentError(f"export: directory must be a path, not {directory!r}")
    path = Path(directory)
    directories.check_is_folder(path)
    signature = Signature(fn_or_model, example_args, dynamic, state)
    captures = capture_all(signature)
    plans = {}
    for name in PLANS:
        record, read_backs = plans_record(signature, captures, name)
        plans[name] = _json(record)
    weights, example = Archive(), Archive()
    manifest = {"version": VERSION, "readBacks": read_backs, **manifest_record(signature, captures, weights, example)}
    page = {name: (files(__name__) / "page" / name).read_bytes() for name in _PAGE}
    binaries: dict[str, bytes | bytearray] = {"weights.bin": weights, "example.bin": example}
    directories.write(path, {"model.js": runtime_module().encode(), **page, **plans, **binaries}, manifest)
    return path


def runtime_module() -> str:
    """The runtime's files as one module, which offers only what the last of them does."""
    *inner, entry = ((files(__name__) / "runtime" / name).read_text(encoding="utf-8") for name in _RUNTIME)
    joined = "\n".join([*(re.sub(r"^export ", "", text, flags=re.MULTILINE) for text in inner), entry])
    return _SOURCE_ONLY.sub("", joined)


def _json(record: dict[str, Any]) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode()
