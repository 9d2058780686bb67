"""TF.js on WebGL in Chromium, beside our webgl backend on the same Mesa driver, and beside an export.

Each measurement has a new process or browser with empty caches, the driver's included. Loading either
side's own code comes before the clock; opening the device and reading the model's files come after.
"""

import os
import pickle
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import twinshade as ts
from twinshade import backends

from . import chromium
from .measuring import ROOT, Row, Unavailable, check, median_ms, use
from .published import manifest, model_folder, package_file, portrait
from .startup import CACHES

MODELS = ("nsfw-mobilenet-v2", "blazeface", "facemesh", "movenet-lightning", "esrgan-slim-x2")
TFJS = "@tensorflow/tfjs@4.22.0"
_PEER = "TF.js WebGL"


class Timing(NamedTuple):
    first: float
    steady: float
    outputs: list[Any]


def _work(name: str) -> dict[str, Any]:
    spec = manifest()["models"][name]
    outputs = [entry["name"] for entry in spec["outputs"] if not entry.get("intermediate")]
    return {"input": spec["inputs"][0], "outputs": outputs, "format": spec["format"]}


@contextmanager
def _site(name: str) -> Iterator[Path]:
    """A folder with TF.js, the model, its input and the script that times it."""
    with tempfile.TemporaryDirectory() as folder, tarfile.open(package_file(TFJS)) as archive:
        site = Path(folder)
        (site / "tf.min.js").write_bytes(archive.extractfile("package/dist/tf.min.js").read())
        shutil.copytree(model_folder(name), site / "tfjs")
        shutil.copy(Path(__file__).with_name("timing.js"), site)
        portrait(_work(name)["input"]).tofile(site / "input.bin")
        yield site


def _in_browser(site: Path, function: str, work: dict[str, Any]) -> Timing:
    call = "async ([name, work]) => (await import('./timing.js'))[name](work)"
    with (
        tempfile.TemporaryDirectory() as cache,
        chromium.opened(site, environment=dict.fromkeys(CACHES, cache)) as page,
    ):
        page.add_script_tag(url="tf.min.js")
        result = page.evaluate(call, [function, work])
        renderer = page.evaluate(call, ["renderer", None])
    if "llvmpipe" not in renderer:
        raise Unavailable(f"needs Chromium to draw with Mesa's llvmpipe, not {renderer}")
    return Timing(result["first"], statistics.median(result["times"]), result["outputs"])


def _in_python(site: Path, name: str) -> Timing:
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", __name__, name, str(site / "tfjs")]
        environment = os.environ | dict.fromkeys(CACHES, cache)
        return Timing(*pickle.loads(subprocess.check_output(command, env=environment, cwd=ROOT)))


def _time_python(name: str, folder: str) -> Timing:
    work = _work(name)
    feed = {work["input"]["name"]: portrait(work["input"])}
    index = next(device.index for device in backends.get("webgl").list_devices() if not device.hardware)
    start = time.perf_counter()
    with ts.use_backend("webgl", index):
        model = ts.load(folder)
        outputs = model.run(feed, work["outputs"])
        first = (time.perf_counter() - start) * 1e3
        return Timing(first, median_ms(lambda: model.run(feed, work["outputs"])), list(outputs.values()))


def _check(name: str, ours: Timing, theirs: Timing) -> None:
    for got, wanted in zip(ours.outputs, theirs.outputs, strict=True):
        check(np.asarray(got), wanted, name, 1e-3)


def python_beside_tfjs() -> Iterator[Row]:
    use("webgl", hardware=False)
    pairs = []
    for name in MODELS:
        with _site(name) as site:
            theirs = _in_browser(site, "timeTfjs", _work(name) | {"blocking": True})
            ours = _in_python(site, name)
        _check(name, ours, theirs)
        pairs.append((ours, theirs))
        yield Row(name, ours.steady, _PEER, theirs.steady)
        yield Row(f"{name}, first result", ours.first, _PEER, theirs.first)
    for field, label, target in (("steady", "", 1.5), ("first", ", first result", 3.0)):
        means = [statistics.geometric_mean(getattr(x, field) for x in side) for side in zip(*pairs, strict=True)]
        yield Row(f"geometric mean of the five{label}", means[0], _PEER, means[1], target)


def exported_beside_tfjs() -> Iterator[Row]:
    name = "facemesh"
    work = _work(name)
    with _site(name) as site:
        model = ts.load(site / "tfjs")
        work |= {"outputs": [info.name for info in model.outputs], "blocking": False}
        module = ts.export(model, [portrait(work["input"])], site / "exported") / "model.js"
        sizes = [file.stat().st_size / 1000 for file in (module, site / "tf.min.js")]
        ours, theirs = (_in_browser(site, function, work) for function in ("timeExported", "timeTfjs"))
    _check(name, ours, theirs)
    yield Row(f"exported {name}, JavaScript", sizes[0], "tf.min.js", sizes[1], 1.0, "kB")
    yield Row(f"exported {name}, first result", ours.first, _PEER, theirs.first, 1.0)
    yield Row(f"exported {name}", ours.steady, _PEER, theirs.steady, 1.0)


if __name__ == "__main__":
    sys.stdout.buffer.write(pickle.dumps(tuple(_time_python(*sys.argv[1:]))))
