"""Writing a function or a model as a directory that a web page can run. docs/export.md gives the format."""

import json
import os
import re
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

from twinshade.shared.errors import ArgumentError
from twinshade.transforms.replay import check_callable

from . import directories
from .capture import Capture
from .encoding import BACKENDS, Archive, plan_record, tensor_record

__all__ = ["export"]

VERSION = 1  # of the format; runtime/load.js has the same number
_RUNTIME = ("files.js", "webgl.js", "webgpu.js", "load.js")
_SOURCE_ONLY = re.compile(r"^import [^\n]*\n|/\*\*.*?\*/\s*", re.DOTALL | re.MULTILINE)  # imports and types
_PAGE = ("index.html", "index.js", "model.d.ts")


def export(fn_or_model: Callable[..., Any], example_args: Any, directory: str | os.PathLike[str]) -> Path:
    """Write a function or a model, for arguments like `example_args`, as a directory that runs in a browser.

    It holds `model.js`, the WebGPU and WebGL2 plans, the weights and an `index.html` that tries them. The
    inputs are the arrays and floats among the arguments, as for `jit`; a model also takes a dict by name.
    No device is needed. An earlier export is replaced, and no other file ever is.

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
    capture = Capture(fn_or_model, example_args)
    plans = {f"{backend}.json": _json(plan_record(capture, backend)) for backend in BACKENDS}
    weights, example = Archive(), Archive()
    manifest = {
        "version": VERSION,
        "inputs": [tensor_record(x) | {"example": example.add(x.example)} for x in capture.inputs],
        "outputs": [tensor_record(x) | {"example": example.add(x.example)} for x in capture.outputs()],
        "operands": [{"input": x} if isinstance(x, int) else {"weights": weights.add(x)} for x in capture.operands()],
        "weightBytes": len(weights),
        "exampleBytes": len(example),
    }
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
