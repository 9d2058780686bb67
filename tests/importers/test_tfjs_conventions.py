"""TF.js's conventions where its recorded calls do not reach, against values worked out with NumPy."""

import numpy as np
import pytest
from support import assert_close

import twinshade as ts

nan = np.nan
LINE = np.arange(1.0, 7).reshape(1, 1, 6, 1)
CUBE = np.arange(24).reshape(2, 3, 4)
SQUARE = np.arange(1.0, 10).reshape(1, 3, 3, 1)
HALVES = {"boxes": [[0, 0, 2, 2], [0, 0, 1, 2]], "scores": [0.9, 0.8]}  # their overlap is exactly 0.5
RAGGED = {"values": [1, 2, 3], "defaultValue": 9, "rowPartitionTensors": [[0, 2, 2, 3]]}


def column(*values):
    return np.array(values, float).reshape(1, 1, -1, 1)


CALLS = [
    ("AvgPool", {"x": LINE}, {"filterSize": [1, 3], "strides": [1, 2], "pad": 0}, [column(2, 4)]),
    (
        "AvgPool",
        {"x": LINE},
        {"filterSize": [1, 3], "strides": [1, 2], "pad": 0, "dimRoundingMode": "round"},
        [column(2, 4, 5.5)],
    ),
    (
        "Conv2D",
        {"x": LINE, "filter": np.ones((1, 2, 1, 1))},
        {"strides": [1, 3], "pad": 0, "dimRoundingMode": "ceil"},
        [column(3, 9, 0)],
    ),
    (
        "FusedDepthwiseConv2D",
        {
            "x": [[[[1.0, 2]], [[3, 4]]]],
            "filter": [[[[1.0], [-1]]]],
            "bias": [1.0, 2],
            "preluActivationWeights": [7, 0.5],
        },
        {"strides": 1, "pad": [[0, 0], [0, 0], [0, 0], [1, 0]], "dataFormat": "NCHW", "activation": "prelu"},
        [[[[[1.0, 2, 3]], [[2, -0.5, -1]]]]],
    ),
    (
        "MaxPool3D",
        {"x": CUBE[None, :, None] * 1.0},
        {"filterSize": [1, 3, 4], "strides": 1, "pad": "valid", "dataFormat": "NCDHW"},
        [np.reshape([11.0, 23], (1, 2, 1, 1, 1))],
    ),
    (
        "MaxPoolGrad",
        {"dy": column(1, 2), "input": column(-3, -3, -4)},
        {"filterSize": [1, 2], "strides": 2, "pad": "same"},
        [column(1, 0, 2)],
    ),
    (
        "MaxPool3DGrad",
        {"dy": column(1, 2)[None], "input": column(-3, -3, -4)[None]},
        {"filterSize": [1, 1, 2], "strides": 2, "pad": "same"},
        [column(0, 1, 2)[None]],
    ),
    ("MaxPool", {"x": LINE}, {"filterSize": 2, "strides": 1, "pad": "valid"}, [np.zeros((1, 0, 5, 1))]),
    (
        "MaxPoolWithArgmax",
        {"x": [[[[1, 8], [5, nan]]], [[[7, 0], [7, 3]]]]},
        {"filterSize": [1, 2], "strides": 1, "pad": "valid", "includeBatchInIndex": True},
        [[[[[5.0, 8]]], [[[7, 3]]]], [[[[2, 1]]], [[[4, 7]]]]],
    ),
    (
        "StridedSlice",
        {"x": CUBE},
        {"begin": [-1, 0, 0, 9], "end": [0, 0, 0, 0], "strides": [1, 1, 1, -2]}
        | {"shrinkAxisMask": 1, "newAxisMask": 2, "ellipsisMask": 4, "endMask": 8},
        [CUBE[-1, None, ..., 9::-2]],
    ),
    ("Slice", {"x": CUBE}, {"begin": 1, "size": [1, 2]}, [CUBE[1:, :2]]),
    ("SplitV", {"x": CUBE}, {"numOrSizeSplits": [-1, 1], "axis": -1}, [CUBE[..., :3], CUBE[..., 3:]]),
    (
        "GatherV2",
        {"x": CUBE, "indices": [[3, 0], [1, 1]]},
        {"axis": 2, "batchDims": -1},
        [np.stack([CUBE[0][:, [3, 0]], CUBE[1][:, [1, 1]]])],
    ),
    ("Select", {"condition": [True, False], "t": np.ones((2, 2)), "e": np.zeros((2, 2))}, {}, [[[1.0, 1], [0, 0]]]),
    ("ArgMax", {"x": [[nan, 1, 2], [nan, nan, nan]]}, {"axis": 1}, [[2, 0]]),
    ("Cast", {"x": [1j, 2]}, {"dtype": "bool"}, [[False, True]]),
    ("ClipByValue", {"x": [-4, 2**24 + 1]}, {"clipValueMin": -1.5, "clipValueMax": np.inf}, [[-1, 2**24 + 1]]),
    ("Range", {}, {"start": 3, "stop": 0, "step": 1, "dtype": "int32"}, [[3, 2, 1]]),
    ("Fill", {}, {"shape": np.array([2]), "value": 2**24 + 1, "dtype": "int32"}, [[2**24 + 1] * 2]),
    (
        "DenseBincount",
        {"x": [[1, 1, 5], [0, 2, 0]], "weights": []},
        {"size": 3, "binaryOutput": True},
        [[[0.0, 1, 0], [1, 0, 1]]],
    ),
    ("Unique", {"x": [[2, nan], [1, 0], [2, nan], [1, -0.0]]}, {}, [[[2, nan], [1, 0]], [0, 1, 0, 1]]),
    (
        "RotateWithOffset",
        {"image": np.ones((1, 1, 2, 4))},
        {"radians": np.pi, "fillValue": [4, 5, 6], "center": 0},
        [[[[[1.0, 1, 1, 1], [4, 5, 6, 255]]]]],
    ),
    ("NonMaxSuppressionV3", HALVES, {"maxOutputSize": 2, "iouThreshold": 0.5}, [[0]]),
    ("NonMaxSuppressionV3", HALVES, {"maxOutputSize": 2, "iouThreshold": 0.51}, [[0, 1]]),
    (
        "RaggedTensorToTensor",
        {"shape": [4, -1], **RAGGED},
        {"rowPartitionTypes": ["ROW_SPLITS"]},
        [[[1, 2], [9, 9], [3, 9], [9, 9]]],
    ),
    (
        "RaggedGather",
        {"paramsNestedSplits": [[0, 2, 2, 3]], "paramsDenseValues": [5, 6, 7], "indices": [[2, 1], [0, 2]]},
        {"outputRaggedRank": 2},
        [[0, 2, 4], [0, 1, 1, 3, 4], [7, 5, 6, 7]],
    ),
    (
        "RaggedGather",
        {"paramsNestedSplits": [[0, 1, 3]], "paramsDenseValues": [5, 6, 7], "indices": 1},
        {"outputRaggedRank": 0},
        [[6, 7]],
    ),
    (
        "RaggedGather",
        {"paramsNestedSplits": [[0, 1, 3], [0, 1, 1, 3]], "paramsDenseValues": [5, 6, 7], "indices": 1},
        {"outputRaggedRank": 1},
        [[0, 0, 2], [6, 7]],
    ),
    (
        "SparseFillEmptyRows",
        {"indices": [[2, 1], [0, 3], [2, 0]], "values": [5, 6, 7], "denseShape": [3, 4], "defaultValue": -1},
        {},
        [[[0, 3], [1, 0], [2, 1], [2, 0]], [6, -1, 5, 7], [False, True, False], [2, 0, 3]],
    ),
]

POOL = {"filterSize": 2, "strides": 1}
REFUSALS = [
    ("Conv2d", {}, {}, ts.ArgumentError, "did you mean 'Conv2D'"),
    ("StringSplit", {}, {}, ts.ArgumentError, "string and DOM"),
    ("Add", {"a": 1, "b": None}, {}, ts.ArgumentError, "Add: missing input 'b'"),
    ("Add", [1, 2], {}, ts.ArgumentError, "inputs as a dict.*a, b"),
    ("Abs", {"x": "text"}, {}, ts.DTypeError, "Abs: input 'x'"),
    ("Concat", {"x": [1]}, {}, ts.ArgumentError, "list of one or more arrays"),
    ("Add", {"a": [1, 2], "b": [1, 2, 3]}, {}, ts.ShapeError, "^Add: .*do not broadcast"),
    ("Sum", {"x": 1}, {"keepdims": True}, ts.ArgumentError, "unknown attribute 'keepdims'.*keepDims"),
    ("Sum", {"x": [1]}, {"axis": 0.5}, ts.ArgumentError, r"'axis' must be int or list\[int\], not 0.5"),
    ("MaxPool", {"x": SQUARE}, POOL, ts.ArgumentError, "missing attribute 'pad'"),
    ("MaxPool", {"x": SQUARE}, POOL | {"pad": "SAME"}, ts.ArgumentError, "'same' or 'valid'"),
    ("MaxPool", {"x": SQUARE}, POOL | {"pad": [[1, 1]] * 2}, ts.ArgumentError, "give 4 pairs"),
    ("MaxPool", {"x": SQUARE}, POOL | {"pad": "same", "dimRoundingMode": "ceil"}, ts.ArgumentError, "numbers for pad"),
    ("MaxPool", {"x": CUBE}, POOL | {"pad": 0}, ts.ShapeError, "rank 4"),
    ("AvgPoolGrad", {"dy": SQUARE, "input": SQUARE}, POOL | {"pad": 0}, ts.ShapeError, r"dy .*\(1, 2, 2, 1\)"),
    ("_FusedMatMul", {"a": [[1.0]], "b": [[1.0]]}, {"activation": "prelu"}, ts.ArgumentError, "preluActivationWeights"),
    ("Slice", {"x": CUBE}, {"begin": [1, 1], "size": [1, 3]}, ts.ShapeError, "outside shape"),
    ("SplitV", {"x": CUBE}, {"numOrSizeSplits": [1, 2]}, ts.ShapeError, "cannot split 2"),
    ("Range", {}, {"start": 0, "stop": 1, "step": 0}, ts.ArgumentError, "nonzero step"),
    ("RaggedRange", {"starts": 0.0, "limits": 1e12, "deltas": 1.0}, {}, ts.LimitError, "past the limit"),
    (
        "RaggedTensorToTensor",
        {"shape": -1, **RAGGED, "rowPartitionTensors": [[0, 2, 1]]},
        {"rowPartitionTypes": ["ROW_SPLITS"]},
        ts.ArgumentError,
        "sorted",
    ),
    (
        "SparseSegmentSum",
        {"data": [1, 2], "indices": [0, 2], "segmentIds": [0, 0]},
        {},
        ts.ArgumentError,
        "out of range",
    ),
]


@pytest.mark.parametrize(("name", "inputs", "attrs", "outputs"), CALLS, ids=[call[0] for call in CALLS])
def test_call(name, inputs, attrs, outputs, backend):
    for got, want in zip(ts.tfjs.run_kernel(name, inputs, attrs), outputs, strict=True):
        assert_close(got, want)


@pytest.mark.parametrize(("name", "inputs", "attrs", "error", "words"), REFUSALS, ids=[row[0] for row in REFUSALS])
def test_refusal(name, inputs, attrs, error, words):
    with ts.use_backend("cpu"), pytest.raises(error, match=words):
        ts.tfjs.run_kernel(name, inputs, attrs)


@pytest.mark.parametrize("normalized", [False, True])
def test_multinomial_follows_its_probabilities_and_its_seed(normalized, backend):
    chances = np.array([[0.2, 0, 0.8], [0.5, 0.25, 0.25]])
    with np.errstate(divide="ignore"):
        inputs = {"logits": chances if normalized else np.log(chances) + 3}

    def draw(seed):
        attrs = {"numSamples": 4000, "seed": seed, "normalized": normalized}
        return np.asarray(ts.tfjs.run_kernel("Multinomial", inputs, attrs)[0])

    samples = draw(0.25)
    assert (samples.shape, samples.dtype) == ((2, 4000), np.int32)
    assert_close(np.float32([np.bincount(row, minlength=3) for row in samples]) / 4000, chances, atol=0.03)
    assert 1 not in samples[0]
    assert (draw(0.25) == samples).all() and (draw(0.5) != samples).any()


def test_an_output_is_not_its_input(backend):
    x = ts.asarray([1, 2])
    (y,) = ts.tfjs.run_kernel("Identity", {"x": x})
    y[0] = 5
    assert x.tolist() == [1, 2]
