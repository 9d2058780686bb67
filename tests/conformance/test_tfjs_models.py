"""Published TF.js models, against what TF.js itself computes."""

import runpy

import numpy as np
import pytest
from PIL import Image
from support import ROOT, reference_data, sample, skip_if_unavailable

import twinshade as ts
from benchmarks.published import manifest, model_folder, portrait

FOLDER = reference_data("tfjs-models/manifest.json").parent


def test_no_recording_is_missing():
    assert not [spec["golden"] for spec in manifest()["models"].values() if not (FOLDER / spec["golden"]).exists()]


@pytest.mark.parametrize("name", sample(manifest()["models"]))
def test_recorded_outputs(name, backend):
    spec = manifest()["models"][name]
    feed = {entry["name"]: portrait(entry) for entry in spec["inputs"]}
    with skip_if_unavailable():
        folder = model_folder(name)
    results = ts.load(folder).run(feed, [entry["name"] for entry in spec["outputs"]])
    recorded = np.load(FOLDER / spec["golden"])
    for entry in spec["outputs"]:
        got, want = results[entry["name"]], recorded[entry["key"]]
        assert (list(got.shape), got.dtype) == (entry["shape"], entry["dtype"])
        if entry["stride"] > 1:
            got = got.ravel()[:: entry["stride"]]
        if "compare_rows" in entry:
            got, want = got[:, : entry["compare_rows"]], want[:, : entry["compare_rows"]]
        assert np.all(np.abs(got - want) <= entry["atol"]), f"{entry['name']} is off by {np.abs(got - want).max()}"


def test_the_pose_example_finds_the_nose():
    with skip_if_unavailable():
        folder = model_folder("movenet-lightning")
    find_joints = runpy.run_path(str(ROOT / "examples/pose.py"))["find_joints"]
    joints = find_joints(ts.load(folder), Image.open(ROOT / "examples/astronaut.jpg"))
    assert joints[0] == pytest.approx((222, 123), abs=10)
