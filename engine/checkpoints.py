"""Nested parameters in safetensors files, which any other library can read by name.

A tensor's name is its path, such as `layers.0.weights`. Two entries of the metadata say the rest: the
version of this format, and the nesting as JSON, in which each array stands as its name.
"""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from twinshade.core.arrays import Array, as_array, as_exact, compute
from twinshade.core.trees import Holder
from twinshade.importers.files import check_not_placeholder, optional_import
from twinshade.importers.hub import Repository
from twinshade.runtime.staging import write_whole
from twinshade.shared.dtypes import COMPLEX128, HostArray
from twinshade.shared.errors import ArgumentError, ModelError, ModelNotFoundError, UnsupportedModelError

__all__ = ["load_parameters", "save_parameters"]

VERSION = "1"
_VERSION_KEY, _NESTING_KEY = "twinshade.version", "twinshade.nesting"
_RESERVED = "__metadata__"
_CODES = {"BOOL": "?", "C64": "<c8"} | {
    f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "uif" for size in (1, 2, 4, 8) if (kind, size) != ("f", 1)
}


def _describe(item: Any, path: tuple[str, ...], arrays: dict[str, Array]) -> Any:
    """The nesting as JSON. The arrays are added to `arrays`."""
    if isinstance(item, dict):
        if odd := [key for key in item if type(key) not in (str, int)]:
            raise ArgumentError(f"save_parameters: the key {odd[0]!r} cannot be saved; use strings or integers")
        return {"dict": [[key, _describe(value, (*path, str(key)), arrays)] for key, value in item.items()]}
    if isinstance(item, tuple | list):
        kind = "tuple" if isinstance(item, tuple) else "list"
        return {kind: [_describe(value, (*path, str(n)), arrays) for n, value in enumerate(item)]}
    if item is None:
        return None
    name = ".".join(path) if path else "value"
    if name in arrays or name == _RESERVED:
        raise ArgumentError(f"save_parameters: the name {name!r} is reserved, or two arrays would have it; rename one")
    arrays[name] = as_array(item._held() if isinstance(item, Holder) else item, f"save_parameters, at {name!r}")
    if arrays[name].dtype is COMPLEX128:
        raise ArgumentError(f"save_parameters: safetensors has no complex128; save the two parts of {name!r}")
    return name


def _rebuild(nesting: Any, arrays: dict[str, Array]) -> Any:
    if nesting is None or isinstance(nesting, str):
        return None if nesting is None else arrays[nesting]
    ((kind, items),) = nesting.items()
    if kind == "dict":
        return {key: _rebuild(value, arrays) for key, value in items}
    return {"list": list, "tuple": tuple}[kind](_rebuild(value, arrays) for value in items)


def save_parameters(path: str | os.PathLike[str], params: Any) -> None:
    """Write arrays nested in lists, tuples and dicts as safetensors. A failure leaves any earlier file whole.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ts.save_parameters(pathlib.Path(folder, "net.safetensors"), {"layers": [ts.ones((2, 3))]})
    """
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"save_parameters: the path comes first, and then the arrays; got a {type(path).__name__}")
    library = optional_import("safetensors.numpy", "safetensors", "save_parameters")
    arrays: dict[str, Array] = {}
    metadata = {_VERSION_KEY: VERSION, _NESTING_KEY: json.dumps(_describe(params, (), arrays))}
    compute(arrays)
    content = library.save({name: np.asarray(x) for name, x in arrays.items()}, metadata)
    write_whole(path, content)


def _decode(path: Any, name: str, tensor: dict[str, Any]) -> HostArray:
    if tensor["dtype"] == "BF16":  # the upper half of a float32
        values = (np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
    elif tensor["dtype"] in _CODES:
        values = np.frombuffer(tensor["data"], _CODES[tensor["dtype"]])
    else:
        raise UnsupportedModelError(f"{path}: {name!r} has dtype {tensor['dtype']}; convert it to F16 or F32")
    return values.reshape(tensor["shape"])


def load_parameters(path: str | os.PathLike[str], *, exact: bool = False) -> Any:
    """The arrays of a safetensors file, nested as they were saved. A file from elsewhere gives a dict by name.

    `path` may be `hf://owner/repo/file`, or a repository or folder on the Hub that holds `model.safetensors`.
    64-bit arrays that `save_parameters` wrote keep their width, and others become 32-bit ones unless `exact`.
    bfloat16 becomes float32, and named tuples come back as plain ones.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ts.save_parameters(pathlib.Path(folder, "net.safetensors"), {"layers": [ts.ones((2, 3))]})
    ...     ts.load_parameters(pathlib.Path(folder, "net.safetensors"))["layers"][0].shape
    (2, 3)
    """
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"load_parameters: give a file's path, not a {type(path).__name__}")
    library = optional_import("safetensors", "safetensors", "load_parameters")
    if isinstance(path, str) and path.startswith("hf://"):
        repository = Repository(path)
        path = repository.fetch(repository.path if repository.path.suffix else repository.path / "model.safetensors")
    if not Path(path).is_file():
        raise ModelNotFoundError(f"load_parameters: there is no file {path}")
    content = Path(path).read_bytes()
    try:
        tensors = dict(library.deserialize(content))
    except library.SafetensorError as error:
        check_not_placeholder(str(path), content)
        raise ModelError(f"{path} is damaged, or is not a safetensors file: {error}") from None
    # The library gives metadata only by opening the file again, when another may have replaced it.
    metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")]).get(_RESERVED) or {}
    if metadata.get(_VERSION_KEY, VERSION) != VERSION:
        raise UnsupportedModelError(
            f"{path} has format version {metadata[_VERSION_KEY]}, and this Twinshade reads {VERSION}; upgrade it"
        )
    convert = as_exact if exact or _VERSION_KEY in metadata else as_array
    arrays = {name: convert(_decode(path, name, tensors[name]), f"{path}, at {name!r}") for name in sorted(tensors)}
    try:
        return _rebuild(json.loads(metadata[_NESTING_KEY]), arrays) if _NESTING_KEY in metadata else arrays
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ModelError(f"{path} is damaged: its nesting does not match its tensors ({error!r})") from None
