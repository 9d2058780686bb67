"""The demo: microsoft/resnet-50 on a photograph, against PyTorch."""

import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support import ROOT

import twinshade as ts


@pytest.fixture(scope="module")
def demo():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "examples")
        import classify

    return classify


@pytest.fixture(scope="module")
def network(demo):
    model = demo.download()
    if model is None:
        pytest.skip("cannot download microsoft/resnet-50")
    return ts.jit(model[0])


def test_logits_match_pytorch(demo, network, backend):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    images = np.asarray(demo.prepare(ts.asarray(demo.read_picture(demo.CAT)), demo.CAT_TILT))
    with torch.no_grad():
        peer = transformers.ResNetForImageClassification.from_pretrained(demo.MODEL).eval()
        want = peer(torch.from_numpy(images).permute(0, 3, 1, 2)).logits.numpy()
    got = np.asarray(network(images))
    assert np.abs(got - want).max() < 1e-3
    assert "cat" in peer.config.id2label[int(got.argmax())]


def test_launch_count(network):
    assert len(ts.explain(network, np.ones((1, 224, 224, 3)), backend="webgpu").launches) <= 56


def test_with_no_network_the_image_steps_still_run(tmp_path):
    picture = tmp_path / "tall é.png"
    Image.open(ROOT / "examples" / "cat.jpg").convert("LA").resize((31, 900)).save(picture)
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    command = [sys.executable, ROOT / "examples" / "classify.py", picture]
    done = subprocess.run(command, env=offline, capture_output=True, text=True, check=True)
    assert "No network" in done.stdout and "parity: ok" in done.stdout
