"""Running a model on the workers of a Dask cluster. Dask does all of the scheduling and recovery."""

import hashlib
import os
import pickle
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from twinshade.core.arrays import Array
from twinshade.importers.inputs import read_input
from twinshade.importers.model import Model
from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import ArgumentError, MissingPackageError, ShapeError, TraceError
from twinshade.transforms.replay import trace_call

__all__ = ["map_model"]

Reader = Callable[[str], Any]

_KEPT_MODELS = 4  # Dask interleaves the tasks of chained models, which must not push each other out
_ADDRESS = re.compile(r"[A-Za-z][\w+.:-]+://")  # such as s3://

_loading = threading.Lock()
_loaded: OrderedDict[str, Model] = OrderedDict()  # this process's one copy of each, by digest


def _model(digest: str, pickled: bytes) -> Model:
    with _loading:
        if digest not in _loaded:
            _loaded[digest] = pickle.loads(pickled)
            if len(_loaded) > _KEPT_MODELS:
                _loaded.popitem(last=False)
        _loaded.move_to_end(digest)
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
    Paths are made absolute here; an address such as `s3://bucket/a.jpg` reaches `read` as it is. For an array,
    `read` is ignored.

    >>> logits = ts.distributed.map_model(ts.load("model.onnx"), ["a.jpg", "b.jpg"])  # doctest: +SKIP
    """
    try:
        import dask
        import dask.array
    except ImportError as error:
        raise MissingPackageError('map_model needs Dask; install it with: pip install "twinshade[dask]"') from error
    if not isinstance(model, Model):
        raise ArgumentError(f"map_model: model must come from ts.load, not be a {type(model).__name__}")
    is_array = isinstance(items, dask.array.Array)
    if not model.inputs and (is_array or read is None):
        raise ArgumentError("map_model: the model has no input to give the items to; call model.run({}) instead")
    if not (is_array or read is None or callable(read)):
        raise ArgumentError(f"map_model: read must be a function, not a {type(read).__name__}")
    pickled = pickle.dumps(model)
    digest = hashlib.sha256(pickled).hexdigest()
    # A task rather than scattered data, so that the scheduler can send it again when a worker dies.
    shared = dask.delayed(bytes)(pickled, dask_key_name=f"twinshade-model-{digest}")
    run = dask.delayed(_run)
    if is_array:
        return _one_or_all(_map_chunks(model, items, lambda chunk: run(digest, shared, None, chunk)))
    results = dask.compute(*(run(digest, shared, read, path) for path in _paths(items)))
    return [_one_or_all(result) for result in results]


def _paths(items: Any) -> list[str]:
    """Paths that mean the same in a worker, whose working directory may be another."""
    given: list[Any] = list(items) if isinstance(items, Iterable) and not isinstance(items, str | bytes) else [None]
    if not all(isinstance(path, str | os.PathLike) for path in given):
        raise ArgumentError(f"map_model: items must be a Dask array or a list of paths, not {items!r:.80}")
    return [path if _ADDRESS.match(path) else os.path.abspath(path) for path in map(os.fsdecode, given)]


def _one_or_all(outputs: Any) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _map_chunks(model: Model, items: Any, run: Callable[[Any], Any]) -> list[Any]:
    import dask.array

    if not items.ndim or np.isnan(items.shape).any():
        raise ShapeError(f"map_model: the array needs a first axis and known sizes, not {items.shape}")
    items = items.rechunk(dict.fromkeys(range(1, items.ndim), -1))
    traced = {n: _traced_outputs(model, np.zeros((n, *items.shape[1:]), items.dtype)) for n in set(items.chunks[0])}
    results = [run(chunk) for chunk in items.to_delayed().ravel()]
    joined = []
    for number, info in enumerate(model.outputs):
        outputs = [traced[rows][number] for rows in items.chunks[0]]
        if any(type(x) is not Array or not x.ndim or x.shape[1:] != outputs[0].shape[1:] for x in outputs):
            raise ShapeError(f"map_model: output {info.name!r} has no first axis along which its chunks would join")
        parts = [
            dask.array.from_delayed(result[number], x.shape, info.dtype or x.dtype)
            for result, x in zip(results, outputs, strict=True)
        ]
        joined.append(dask.array.concatenate(parts))
    return joined


def _traced_outputs(model: Model, batch: HostArray) -> list[Any]:
    """Stand-ins with the outputs' shapes and dtypes, which Dask needs beforehand. Tracing opens no device."""
    try:
        outputs = trace_call(lambda x: model._outputs_of(model._in_order([x], {})), [batch]).result({})
    except TraceError as error:
        raise TraceError(
            "map_model: a Dask array needs its shape beforehand, but this model's shapes or branches depend on the "
            "data; map it over a list of files"
        ) from error
    return list(outputs)
