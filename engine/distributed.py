"""Running a model on the workers of a Dask cluster. Dask does all of the scheduling and recovery."""

import hashlib
import os
import pickle
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from twinshade.importers.inputs import read_input
from twinshade.importers.model import Model
from twinshade.replay import trace_call
from twinshade.shared.errors import ArgumentError, MissingPackageError, ShapeError

__all__ = ["map_model"]

Reader = Callable[[str], Any]

_loading = threading.Lock()
_loaded: dict[str, Model] = {}  # this process's one copy


def _model(digest: str, pickled: bytes) -> Model:
    with _loading:
        if digest not in _loaded:
            _loaded.clear()
            _loaded[digest] = pickle.loads(pickled)
        return _loaded[digest]


def _run(digest: str, pickled: bytes, read: Reader | None, item: Any) -> tuple[Any, ...]:
    model = _model(digest, pickled)
    if isinstance(item, str):
        item = read_input(Path(item), model.inputs[0]) if read is None else read(item)
    return tuple(model.run(item if isinstance(item, Mapping) else {model.inputs[0].name: item}).values())


def map_model(model: Model, items: Any, *, read: Reader | None = None) -> Any:
    """Run a model on each chunk of a Dask array, or on each of a list of files, where Dask's current client says.

    For an array, each chunk of its first axis is a batch, and the result is a lazy Dask array. For files, the
    result is a list in their order. A model with several outputs gives tuples. Workers read `.npy` files, `.npz`
    files and pictures (as 0 to 1), unless `read(path)` is given to make the input, or a dict of inputs.

    >>> logits = ts.distributed.map_model(ts.load("model.onnx"), ["a.jpg", "b.jpg"])  # doctest: +SKIP
    """
    try:
        import dask
        import dask.array
    except ImportError as error:
        raise MissingPackageError('map_model needs Dask; install it with: pip install "twinshade[dask]"') from error
    if not isinstance(model, Model):
        raise ArgumentError(f"map_model: model must come from ts.load, not be a {type(model).__name__}")
    pickled = pickle.dumps(model)
    digest = hashlib.sha256(pickled).hexdigest()
    # A task rather than scattered data, so that the scheduler can send it again when a worker dies.
    shared = dask.delayed(bytes)(pickled, dask_key_name=f"twinshade-model-{digest}")
    run = dask.delayed(_run)
    if isinstance(items, dask.array.Array):
        return _one_or_all(_map_chunks(model, items, lambda chunk: run(digest, shared, None, chunk)))
    paths: list[Any] = list(items) if isinstance(items, Iterable) and not isinstance(items, str | bytes) else [None]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise ArgumentError(f"map_model: items must be a Dask array or a list of paths, not {items!r:.80}")
    results = dask.compute(*(run(digest, shared, read, os.path.abspath(path)) for path in paths))
    return [_one_or_all(result) for result in results]


def _one_or_all(outputs: Any) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _map_chunks(model: Model, items: Any, run: Callable[[Any], Any]) -> list[Any]:
    import dask.array

    if not items.ndim or np.isnan(items.shape).any():
        raise ShapeError(f"map_model: the array needs a first axis and known sizes, not {items.shape}")
    items = items.rechunk(dict.fromkeys(range(1, items.ndim), -1))
    # Tracing gives the outputs' shapes and dtypes, and opens no device here.
    traces = {n: trace_call(model, [np.zeros((n, *items.shape[1:]), items.dtype)]) for n in set(items.chunks[0])}
    parts: list[list[Any]] = [[] for _ in model.outputs]
    for rows, chunk in zip(items.chunks[0], items.to_delayed().ravel(), strict=True):
        outputs, traced = run(chunk), traces[rows].result({})
        for number, (info, x) in enumerate(zip(model.outputs, traced if len(parts) > 1 else [traced], strict=True)):
            if not x.ndim:
                raise ShapeError(f"map_model: output {info.name!r} has no batch axis along which to join chunks")
            parts[number].append(dask.array.from_delayed(outputs[number], x.shape, info.dtype or x.dtype))
    return [dask.array.concatenate(own) for own in parts]
