"""Warps against TF.js's recorded answers, and resizing and suppression against ONNX's reference."""

import base64
import gzip
import itertools
import json

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from support import assert_close, reference_data, sample

import twinshade as ts
from twinshade.image.bands import COORDINATES, ROUNDINGS


def test_recorded_transforms(backend):
    def array(tensor):
        return np.frombuffer(base64.b64decode(tensor["b64"]), tensor["dtype"]).reshape(tensor["shape"])

    with gzip.open(reference_data("tfjs-kernels") / "Transform.jsonl.gz") as lines:
        cases = sample(map(json.loads, lines))
    for case in cases:
        options = [case["attrs"].get(name) for name in ("interpolation", "fillMode", "fillValue", "outputShape")]
        got = ts.image.transform(array(case["inputs"]["image"]), array(case["inputs"]["transforms"]), *options)
        assert_close(got, array(case["outputs"][0]))


def onnx_reference(op, inputs, **attributes):
    names = [name if value is not None else "" for name, value in inputs.items()]
    node = helper.make_node(op, names, ["y"], **attributes)
    given = {name: value for name, value in inputs.items() if value is not None}
    values = [helper.make_empty_tensor_value_info(name) for name in (*given, "y")]
    graph = helper.make_graph([node], op, values[:-1], values[-1:])
    return ReferenceEvaluator(helper.make_model(graph)).run(None, given)[0]


METHODS = [
    *({"method": "nearest", "rounding": rounding} for rounding in ROUNDINGS),
    {"method": "bilinear"},
    {"method": "bilinear", "antialias": True},
    {"method": "bicubic", "antialias": True},
    {"method": "bicubic", "exclude_outside": True, "cubic_coefficient": -0.5},
]
ONNX_NAMES = {"method": "mode", "rounding": "nearest_mode", "cubic_coefficient": "cubic_coeff_a"}
ONNX_MODES = {"bilinear": "linear", "bicubic": "cubic"}
CURRENT = [name for name in COORDINATES if name != "tf_half_pixel_for_nn"]  # which left ONNX with opset 13


@pytest.mark.parametrize(("options", "coordinates"), sample(itertools.product(METHODS, CURRENT)))
def test_resize(backend, rng, options, coordinates):
    x, scales = rng.normal(size=(7, 2, 9)).astype(np.float32), np.array([1.75, 0.625], np.float32)
    roi = np.array([[0.15, 1.2], [0.85, 0.3]]) if coordinates == "tf_crop_and_resize" else None
    want = onnx_reference(
        "Resize",
        {"x": x, "roi": roi if roi is None else roi.T.ravel(), "scales": scales},
        axes=[0, 2],
        coordinate_transformation_mode=coordinates,
        extrapolation_value=9.0,
        **{ONNX_NAMES.get(name, name): ONNX_MODES.get(value, value) for name, value in options.items()},
    )
    got = ts.image.resize(x, scales=scales, axes=(0, 2), coordinates=coordinates, roi=roi, fill_value=9, **options)
    assert_close(got, want)


def test_suppression(backend, rng):
    corners = rng.uniform(0, 30, (400, 2))
    boxes = np.hstack([corners, corners + rng.uniform(-6, 6, (400, 2))]).astype(np.float32)
    scores = rng.random(400, np.float32)
    limits = {"most": np.array([300]), "iou": np.float32([0.3]), "least": np.float32([0.1])}
    want = onnx_reference("NonMaxSuppression", {"boxes": boxes[None], "scores": scores[None, None], **limits})
    assert_close(ts.image.non_max_suppression(boxes, scores, 300, 0.3, 0.1)[0], want[:, 2])
