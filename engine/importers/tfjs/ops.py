"""TensorFlow's ops. Each takes its node and its inputs' values, and returns a value or a list of them.

Most are a TF.js kernel under another name. Shape arithmetic needs no second set of rules: an op whose inputs are
all small and known runs on the cpu backend as it is traced, and its results are then known too.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.core import context
from twinshade.importers import limits
from twinshade.importers.draws import next_key
from twinshade.importers.lengths import found
from twinshade.importers.sized import keeping_sizes, tensor_of
from twinshade.importers.tfjs import network
from twinshade.importers.tfjs.nodes import Node
from twinshade.importers.tfjs.sizes import rule_for
from twinshade.importers.values import Value, is_known, known, on_device, size_of, sizes_of
from twinshade.runtime import profiling
from twinshade.runtime.scopes import scoped
from twinshade.shared.errors import ModelError
from twinshade.shared.sizes import varies
from twinshade.tfjs.manipulation import strided_slice

Op = Callable[..., Any]

_SMALL = 256  # elements
_SIZES = ("=begin", "=size", "=reps")
_SLICE_MASKS = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
_RANDOM = ("Multinomial", "RandomStandardNormal", "RandomUniform", "RandomUniformInt", "TruncatedNormal")


def run(node: Node, values: Sequence[Value]) -> Sequence[Value]:
    return keeping_sizes(rule_for(node), partial(_run, node))(*values)


def _run(node: Node, *values: Value) -> list[Value]:
    def results() -> list[Value]:
        result = OPS[node.op](node, *values)
        return result if type(result) is list else [result]

    if node.op not in _RANDOM and all(is_known(x) and x.size <= _SMALL for x in values):
        with ts.use_backend("cpu"), context.changed(tapes=()), scoped(profiling.active, ()):
            folded = results()
            if all(x is None or x.size <= _SMALL for x in folded):
                return [x if x is None else np.asarray(x) for x in folded]
    return results()


def _plain(value: Value) -> Any:
    return known(value).tolist()


def _sizes(value: Value) -> Any:
    """Likewise, where run-time lengths will do."""
    return list(sizes_of(value)) if value.ndim == 1 else _plain(value)


def _shape(x: Value) -> Value:
    return tensor_of(x.shape, [x.ndim], np.int32)


def _kernel(name: str, signature: str, **attributes: tuple[str, Any]) -> Op:
    """The TF.js kernel `name`. `signature` names what each input becomes: an input, or after `=` an attribute.

    Each keyword is a further attribute, from the node's attribute of the given name or else the given default.
    """

    def op(node: Node, *values: Value) -> list[Value]:
        inputs, options = {}, {key: node.get(*source) for key, source in attributes.items()}
        for role, value in zip(signature.split(), values, strict=True):
            if role.startswith("="):
                options[role[1:]] = (_sizes if role in _SIZES else _plain)(value)
            else:
                inputs[role] = on_device(value)
        return ts.tfjs.run_kernel(name, inputs, options)

    return op


def _function(name: str) -> Op:
    return lambda node, *values: getattr(ts, name)(*map(on_device, values))


def _shape_given(value: Value) -> tuple[int, ...]:
    return limits.check_shape("the result", sizes_of(value))


def _divide(node: Node, a: Value, b: Value) -> Value:
    a, b = on_device(a), on_device(b)
    return a // b if a.dtype.kind == b.dtype.kind == "i" else a / b


def _divide_no_nan(node: Node, a: Value, b: Value) -> Value:
    return ts.where(on_device(b) == 0, 0, _divide(node, a, b))


def _select_rows(node: Node, condition: Value, a: Value, b: Value) -> Value:
    """The older Select lines a vector up with the first axis, not the last."""
    if condition.ndim == 1 and a.ndim > 1 and condition.shape[0] == a.shape[0]:
        condition = ts.reshape(on_device(condition), (-1,) + (1,) * (a.ndim - 1))
    return ts.where(on_device(condition), on_device(a), on_device(b))


def _cast(node: Node, x: Value) -> Value:
    return ts.tfjs.run_kernel("Cast", {"x": on_device(x)}, {"dtype": node.dtype("DstT").name})


def _range(node: Node, start: Value, stop: Value, step: Value) -> Value:
    first, last, stride = size_of(start), size_of(stop), known(step).item()
    limits.check_shape(
        "the range", [max(0, (last - first) // stride if type(stride) is int else int((last - first) / stride))]
    )
    return ts.arange(first, last, stride, dtype=node.dtype("Tidx", "DT_INT32" if type(stride) is int else "DT_FLOAT"))


def _one_hot(node: Node, indices: Value, depth: Value, on: Value = None, off: Value = None) -> Value:
    hot = ts.nn.one_hot(on_device(indices), _plain(depth), axis=node.get("axis", -1), dtype=node.dtype("T"))
    return hot if on is None else ts.where(hot != 0, on_device(on), on_device(off))


def _strided_slice(node: Node, x: Value, begin: Value, end: Value, strides: Value) -> Value:
    masks = {f"{name}_mask": node.get(f"{name}_mask", 0) for name in _SLICE_MASKS}
    begin, end = _sizes(begin), _sizes(end)
    sliced = x if is_known(x) and x.size <= _SMALL and not varies([*begin, *end]) else on_device(x)
    return strided_slice(sliced, begin=begin, end=end, strides=_plain(strides), **masks)


def _join(values: Sequence[Value], axis: Value) -> Value:
    return ts.tfjs.run_kernel("Concat", list(map(on_device, values)), {"axis": known(axis).item()})


def _split(node: Node, axis: Value, x: Value) -> Value:
    options = {"numOrSizeSplits": node.get("num_split", 1), "axis": known(axis).item()}
    return ts.tfjs.run_kernel("SplitV", {"x": on_device(x)}, options)


def _squeeze(node: Node, x: Value) -> Value:
    axes = node.get("squeeze_dims") or node.get("axis") or [axis for axis, n in enumerate(x.shape) if n == 1]
    return ts.squeeze(on_device(x), tuple(axes))


def _ensure_shape(node: Node, x: Value, given: Value = None) -> Value:
    shape = node.get("shape") if given is None else [None if n < 0 else n for n in _plain(given)]
    if shape is not None and (
        len(shape) != x.ndim or any(n not in (None, m) for n, m in zip(shape, x.shape, strict=True))
    ):
        raise ModelError(f"its input has shape {x.shape}, not {tuple(shape)}")
    return x


def _pad(node: Node, x: Value, paddings: Value, value: Value = None) -> Value:
    fill = node.get("constant_value", 0) if value is None else known(value).item()
    return ts.tfjs.run_kernel("PadV2", {"x": on_device(x)}, {"paddings": _plain(paddings), "constantValue": fill})


def _mirror_pad(node: Node, x: Value, paddings: Value) -> Value:
    options = {"paddings": _plain(paddings), "mode": node["mode"].lower()}
    return ts.tfjs.run_kernel("MirrorPad", {"x": on_device(x)}, options)


def _band(node: Node, x: Value, below: Value, above: Value) -> Value:
    x, below, above = map(on_device, (x, below, above))
    gap = ts.arange(x.shape[-2])[:, None] - ts.arange(x.shape[-1])
    return ts.where(((below < 0) | (gap <= below)) & ((above < 0) | (-gap <= above)), x, ts.zeros_like(x))


def _norm(node: Node, x: Value, axes: Value) -> Value:
    squares = ts.square(ts.abs(on_device(x)))
    return ts.sqrt(ts.sum(squares, axis=tuple(known(axes).reshape(-1).tolist()), keepdims=node.get("keep_dims", False)))


def _difference(node: Node, x: Value, y: Value) -> list[Value]:
    x = on_device(x)
    (places,) = ts.nonzero(ts.all(x[:, None] != on_device(y), axis=1))
    return [ts.take(x, places), places]


def _places(node: Node, x: Value) -> Value:
    places = ts.stack(ts.nonzero(on_device(x)), axis=1)
    found(places.shape[0])
    return places


def _unique_along(node: Node, x: Value, axis: Value) -> Value:
    (number,) = known(axis).reshape(-1).tolist() or [0]
    return ts.tfjs.run_kernel("Unique", {"x": on_device(x)}, {"axis": number})


def _bound(side: str) -> Op:
    return _kernel("SearchSorted", "sortedSequence values", side=("", side))


def _transform(node: Node, images: Value, transforms: Value, size: Value, fill: Value) -> Value:
    options = {
        "interpolation": node["interpolation"].lower(),
        "fillMode": node.get("fill_mode", "constant").lower(),
        "fillValue": known(fill).item(),
        "outputShape": _plain(size),
    }
    return ts.tfjs.run_kernel("Transform", {"image": on_device(images), "transforms": on_device(transforms)}, options)


def _suppress(node: Node, boxes: Value, scores: Value, *settings: Value) -> list[Value]:
    """Every version of non-maximum suppression. Later ones add settings, and outputs."""
    names = ("maxOutputSize", "iouThreshold", "scoreThreshold", "softNmsSigma")
    options = {"scoreThreshold": -np.inf} | {name: known(x).item() for name, x in zip(names, settings, strict=False)}
    kernel = "NonMaxSuppressionV5" if node.op.endswith("V5") else "NonMaxSuppressionV3"
    chosen = ts.tfjs.run_kernel(kernel, {"boxes": on_device(boxes), "scores": on_device(scores)}, options)
    count = chosen[0].shape[0]
    if node.get("pad_to_max_output_size"):
        chosen = [ts.pad(x, [(0, int(options["maxOutputSize"]) - count)]) for x in chosen]
    else:
        found(count)
    return [*chosen, np.int32(count)]


def _spectrum(name: str) -> Op:
    def op(node: Node, x: Value, length: Value = None) -> Value:
        return getattr(ts.fft, name)(on_device(x), n=None if length is None else known(length).item())

    return op


def _ragged_gather(node: Node, *values: Value) -> Value:
    *splits, dense, indices = map(on_device, values)
    inputs = {"paramsNestedSplits": splits, "paramsDenseValues": dense, "indices": indices}
    return ts.tfjs.run_kernel("RaggedGather", inputs, {"outputRaggedRank": node["OUTPUT_RAGGED_RANK"]})


def _ragged_to_dense(node: Node, *values: Value) -> Value:
    shape, flat, default, *partitions = map(on_device, values)
    inputs = {"shape": shape, "values": flat, "defaultValue": default, "rowPartitionTensors": partitions}
    return ts.tfjs.run_kernel("RaggedTensorToTensor", inputs, {"rowPartitionTypes": node["row_partition_types"]})


def _random(draw: Callable[..., Value]) -> Op:
    """An op that draws afresh at every run, unless its node has a seed."""

    def op(node: Node, *values: Value) -> Value:
        seed = [node.get(name, 0) % 2**64 for name in ("seed", "seed2")]
        key = ts.random.key(int(np.random.default_rng(seed).integers(2**31))) if any(seed) else next_key()
        return draw(node, key, *values)

    return op


def _random_integers(node: Node, key: Value, shape: Value, *bounds: Value) -> Value:
    low, high = [known(x).item() for x in bounds] or (node.get("minval", 0), node["maxval"])
    return ts.random.integers(key, _shape_given(shape), low, high)


def _truncated_normal(node: Node, key: Value, shape: Value) -> Value:
    """The first of several draws that is within two deviations. All six miss once in 10⁸ times."""
    result, *others = ts.unstack(ts.random.normal(key, (6, *_shape_given(shape))))
    for other in others:
        result = ts.where(abs(result) <= 2, result, other)
    return ts.clip(result, -2, 2)


def _multinomial(node: Node, key: Value, logits: Value, count: Value) -> Value:
    rows, classes = logits.shape
    return ts.random.categorical(key, ts.broadcast_to(on_device(logits)[:, None], (rows, _plain(count), classes)))


_UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil ComplexAbs Cos Cosh Elu Erf Exp Expm1 Floor IsFinite IsInf IsNan
    Log Log1p LogicalNot Neg OnesLike Reciprocal Relu Relu6 Round Rsqrt Selu Sigmoid Sign Sin Sinh Softplus Sqrt
    Square Tan Tanh ZerosLike"""
_BINARY = """Add Atan2 BitwiseAnd Equal Greater GreaterEqual Less LessEqual LogicalAnd LogicalOr Maximum Minimum Mod
    NotEqual Pow SquaredDifference Sub"""
_KEEP = ("keep_dims", False)
_RESIZING = {"alignCorners": ("align_corners", False), "halfPixelCenters": ("half_pixel_centers", False)}
_SCANNING = {"exclusive": ("exclusive", False), "reverse": ("reverse", False)}
_PASSING = ("CheckNumerics", "FakeQuantWithMinMaxVars", "Identity", "PlaceholderWithDefault", "Print", "Snapshot")

OPS: dict[str, Op] = {
    **network.OPS,
    # Arithmetic and logic
    **{name: _kernel(name, "x") for name in _UNARY.split()},
    **{name: _kernel(name, "a b") for name in _BINARY.split()},
    "AddN": lambda node, *values: ts.tfjs.run_kernel("AddN", list(map(on_device, values)), {}),
    "AddV2": _kernel("Add", "a b"),
    "Cast": _cast,
    "ClipByValue": _function("clip"),
    "Complex": _kernel("Complex", "real imag"),
    "Div": _divide,
    "DivNoNan": _divide_no_nan,
    "Erfc": lambda node, x: 1 - ts.erf(on_device(x)),
    "FloorDiv": _function("floor_divide"),
    "FloorMod": _kernel("Mod", "a b"),
    "Imag": _function("imag"),
    "LeakyRelu": _kernel("LeakyRelu", "x", alpha=("alpha", 0.2)),
    "Mul": _kernel("Multiply", "a b"),
    "Prelu": _kernel("Prelu", "x alpha"),
    "Real": _function("real"),
    "RealDiv": _divide,
    "Select": _select_rows,
    "SelectV2": _function("where"),
    # The graph's own business
    **dict.fromkeys(_PASSING, lambda node, x, *rest: x),
    **dict.fromkeys(("Assert", "NoOp"), lambda node, *values: None),
    "EnsureShape": _ensure_shape,
    "IdentityN": lambda node, *values: list(values),
    "Rank": lambda node, x: np.int32(x.ndim),
    "Shape": lambda node, x: _shape(x),
    "ShapeN": lambda node, *values: list(map(_shape, values)),
    "Size": lambda node, x: tensor_of([x.size], (), np.int32),
    "StopGradient": lambda node, x: ts.stop_gradient(x) if type(x) is ts.Array else x,
    # Creation
    "Fill": lambda node, shape, value: ts.broadcast_to(on_device(value), _shape_given(shape)),
    "LinSpace": _kernel("LinSpace", "=start =stop =num"),
    "Multinomial": _random(_multinomial),
    "OneHot": _one_hot,
    "Ones": lambda node, shape: ts.ones(_shape_given(shape), dtype=node.dtype("T")),
    "RandomStandardNormal": _random(lambda node, key, shape: ts.random.normal(key, _shape_given(shape))),
    "RandomUniform": _random(lambda node, key, shape: ts.random.uniform(key, _shape_given(shape))),
    "RandomUniformInt": _random(_random_integers),
    "Range": _range,
    "TruncatedNormal": _random(_truncated_normal),
    "Zeros": lambda node, shape: ts.zeros(_shape_given(shape), dtype=node.dtype("T")),
    # Reductions and searches
    **{name: _kernel(name, "x =axis", keepDims=_KEEP) for name in ("All", "Any", "Mean", "Min", "Prod", "Sum")},
    **{name: _kernel(name, "x =axis") for name in ("ArgMax", "ArgMin")},
    **{name: _kernel(name, "x =axis", **_SCANNING) for name in ("Cumprod", "Cumsum")},
    **dict.fromkeys((f"NonMaxSuppressionV{version}" for version in "2345"), _suppress),
    "Bincount": _kernel("Bincount", "x =size weights"),
    "DenseBincount": _kernel("DenseBincount", "x =size weights", binaryOutput=("binary_output", False)),
    "EuclideanNorm": _norm,
    "ListDiff": _difference,
    "LowerBound": _bound("left"),
    "Max": _kernel("Max", "x =reductionIndices", keepDims=_KEEP),
    "TopKV2": _kernel("TopK", "x =k", sorted=("sorted", True)),
    "Unique": _kernel("Unique", "x", axis=("", 0)),
    "UniqueV2": _unique_along,
    "UnsortedSegmentSum": _kernel("UnsortedSegmentSum", "x segmentIds =numSegments"),
    "UpperBound": _bound("right"),
    "Where": _places,
    # Moving elements
    "BatchToSpaceND": _kernel("BatchToSpaceND", "x =blockShape =crops"),
    "BroadcastArgs": lambda node, a, b: np.array(np.broadcast_shapes(_plain(a), _plain(b)), np.int32),
    "BroadcastTo": lambda node, x, shape: ts.broadcast_to(on_device(x), _shape_given(shape)),
    "Concat": lambda node, axis, *values: _join(values, axis),
    "ConcatV2": lambda node, *values: _join(values[:-1], values[-1]),
    "DepthToSpace": _kernel("DepthToSpace", "x", blockSize=("block_size", 0), dataFormat=("data_format", "NHWC")),
    "ExpandDims": lambda node, x, axis: ts.expand_dims(on_device(x), axis=known(axis).item()),
    "Gather": _kernel("GatherV2", "x indices", axis=("", 0), batchDims=("", 0)),
    "GatherNd": _kernel("GatherNd", "params indices"),
    "GatherV2": _kernel("GatherV2", "x indices =axis", batchDims=("batch_dims", 0)),
    "MatrixBandPart": _band,
    "MirrorPad": _mirror_pad,
    "Pack": lambda node, *values: ts.stack(list(map(on_device, values)), axis=node.get("axis", 0)),
    "Pad": _pad,
    "PadV2": _pad,
    "Reshape": lambda node, x, shape: ts.reshape(on_device(x), tuple(sizes_of(shape))),
    "Reverse": lambda node, x, flags: ts.flip(on_device(x), axis=tuple(np.flatnonzero(known(flags)).tolist())),
    "ReverseV2": _kernel("Reverse", "x =dims"),
    "ScatterNd": _kernel("ScatterNd", "indices updates =shape"),
    "Slice": _kernel("Slice", "x =begin =size"),
    "SpaceToBatchND": _kernel("SpaceToBatchND", "x =blockShape =paddings"),
    "Split": _split,
    "SplitV": _kernel("SplitV", "x =numOrSizeSplits =axis"),
    "Squeeze": _squeeze,
    "StridedSlice": _strided_slice,
    "TensorScatterUpdate": _kernel("TensorScatterUpdate", "tensor indices updates"),
    "Tile": _kernel("Tile", "x =reps"),
    "Transpose": _kernel("Transpose", "x =perm"),
    "Unpack": _kernel("Unpack", "value", axis=("axis", 0)),
    # Images and spectra
    **{name.upper(): _spectrum(name) for name in ("fft", "ifft", "rfft", "irfft")},
    "CropAndResize": _kernel(
        "CropAndResize",
        "image boxes boxInd =cropSize",
        method=("method", "bilinear"),
        extrapolationValue=("extrapolation_value", 0.0),
    ),
    "ImageProjectiveTransformV3": _transform,
    "ResizeBilinear": _kernel("ResizeBilinear", "images =size", **_RESIZING),
    "ResizeNearestNeighbor": _kernel("ResizeNearestNeighbor", "images =size", **_RESIZING),
    # Sparse and ragged tensors
    "RaggedGather": _ragged_gather,
    "RaggedRange": _kernel("RaggedRange", "starts limits deltas"),
    "RaggedTensorToTensor": _ragged_to_dense,
    "SparseFillEmptyRows": _kernel("SparseFillEmptyRows", "indices values denseShape defaultValue"),
    "SparseReshape": _kernel("SparseReshape", "inputIndices inputShape newShape"),
    "SparseSegmentMean": _kernel("SparseSegmentMean", "data indices segmentIds"),
    "SparseSegmentSum": _kernel("SparseSegmentSum", "data indices segmentIds"),
    "SparseToDense": _kernel("SparseToDense", "sparseIndices =outputShape sparseValues defaultValue"),
}
