"""Models as ONNX files with random weights, and ONNX Runtime's WebGPU provider to run them."""

import atexit
import multiprocessing
import os
import shutil
import tempfile
import traceback
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .architectures import ARCHITECTURES, Architecture, from_transformers
from .measuring import Unavailable, need

_MINILM = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
_SMALL = {
    "ResNet-50": (lambda: need("torchvision").models.resnet50(), (3, 224, 224)),
    "MobileNetV2": (lambda: need("torchvision").models.mobilenet_v2(), (3, 224, 224)),
    "MiniLM": (partial(from_transformers, "BertModel", **_MINILM), (128,)),
}
NAMES = tuple(_SMALL)


class Workload(NamedTuple):
    architecture: Architecture
    path: Path

    @property
    def name(self) -> str:
        batch, *rest = self.architecture.shape
        tokens = f", {rest[0]:,} tokens" if len(rest) == 1 and self.architecture.title not in NAMES else ""
        return f"{self.architecture.title}{tokens}, batch {batch}"

    @property
    def marked_name(self) -> str:
        return f"{self.name} (held out)" if self.architecture.is_held_out else self.name

    @property
    def x(self) -> np.ndarray:
        return self.architecture.example()

    def module(self) -> Any:
        """The PyTorch model that the file holds, which is the same whenever it is built."""
        torch = need("torch")
        torch.manual_seed(0)
        module = self.architecture.build().eval()
        # Fresh batch norms all hold the same numbers, so an exporter would merge them, and signals would fade.
        if norms := [layer for layer in module.modules() if isinstance(layer, torch.nn.BatchNorm2d)]:
            for layer in norms:
                layer.train().reset_parameters()
                layer.momentum = 1.0
            with torch.no_grad():
                module(torch.randn(4, *self.architecture.shape[1:]))
        return module.eval()

    def export(self) -> None:
        if not self.path.exists():
            export(self.module(), need("torch").tensor(self.x), self.path, opset_version=17)


def export(module: Any, x: Any, path: Path, **options: Any) -> Path:
    torch = need("torch")
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(module.eval(), (x,), path, input_names=["x"], dynamo=False, **options)
    return path


@cache
def _folder() -> Path:
    folder = tempfile.mkdtemp(prefix="twinshade-bench-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def small_architecture(name: str, batch: int) -> Architecture:
    """One of the three small models, which are also run at batch 1."""
    build, shape = _SMALL[name]
    return Architecture(name, build, (batch, *shape), name == "MiniLM")


def workload(name: str, batch: int) -> Workload:
    work = Workload(small_architecture(name, batch), _folder() / f"{name}-{batch}.onnx")
    work.export()
    return work


def _export_architecture(name: str, path: Path) -> None:
    need("torch").set_num_threads(2)
    Workload(ARCHITECTURES[name], path).export()


def architectures(names: Iterable[str]) -> dict[str, Workload]:
    """Exported side by side, since that takes longer than measuring them."""
    need("torch"), need("transformers")
    works = {name: Workload(ARCHITECTURES[name], _folder() / f"{name}.onnx") for name in names}
    missing = {name: work.path for name, work in works.items() if not work.path.exists()}
    with ProcessPoolExecutor(max((os.cpu_count() or 1) // 2, 1), multiprocessing.get_context("spawn")) as pool:
        for job in [pool.submit(_export_architecture, *pair) for pair in missing.items()]:
            if error := job.exception():  # its case will fail for want of a file, and the others run
                traceback.print_exception(error)
    return works


@cache
def provider() -> Any:
    runtime, plugin = need("onnxruntime"), need("onnxruntime_ep_webgpu", "onnxruntime-ep-webgpu")
    runtime.register_execution_provider_library("webgpu", plugin.get_library_path())
    found = [device for device in runtime.get_ep_devices() if device.ep_name == plugin.get_ep_name()]
    if not found:
        raise Unavailable("ONNX Runtime's WebGPU provider finds no device")
    return found[0]


def _session(path: Path, settings: dict[str, str]) -> Any:
    runtime = need("onnxruntime")
    options = runtime.SessionOptions()
    options.log_severity_level = 3
    options.add_provider_for_devices([provider()], settings)
    return runtime.InferenceSession(path, options)


def plain_peer(path: Path) -> Callable[[np.ndarray], np.ndarray]:
    session = _session(path, {})
    return lambda x: session.run(None, {"x": x})[0]


def captured_peer(path: Path, x: np.ndarray, y: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Its fastest mode, which replays a captured graph over buffers shaped like `x` and `y`."""
    session = _session(path, {"enableGraphCapture": "1", "validationMode": "disabled"})
    source, result = (session.create_ortvalue_from_shape_and_type(list(v.shape), v.dtype, "webgpu") for v in (x, y))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", source)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, result)

    def run(x: np.ndarray) -> np.ndarray:
        source.update_inplace(x)
        session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()[0]

    return run
