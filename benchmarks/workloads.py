"""The six workloads as ONNX files with random weights, and ONNX Runtime's WebGPU provider to run them."""

import atexit
import shutil
import tempfile
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .measuring import Unavailable, need

NAMES = ("ResNet-50", "MobileNetV2", "MiniLM")


class Workload(NamedTuple):
    name: str
    path: Path
    x: np.ndarray
    module: Any  # the PyTorch model that it was exported from


def _module(name: str) -> Any:
    torch = need("torch")
    torch.manual_seed(0)
    if name != "MiniLM":
        models = need("torchvision").models
        return (models.resnet50 if name == "ResNet-50" else models.mobilenet_v2)()
    transformers = need("transformers")
    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}

    class Encoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            config = transformers.BertConfig(**sizes, attn_implementation="eager")
            self.bert = transformers.BertModel(config, add_pooling_layer=False)

        def forward(self, tokens: Any) -> Any:
            return self.bert(tokens)[0]

    return Encoder()


@cache
def workload(name: str, batch: int) -> Workload:
    torch, module = need("torch"), _module(name)
    x = torch.randint(0, 30000, (batch, 128)) if name == "MiniLM" else torch.randn(batch, 3, 224, 224)
    if name != "MiniLM":
        # Fresh batch norms all hold the same numbers, so an exporter would merge them, and signals would fade.
        for layer in module.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
        with torch.no_grad():
            module(torch.randn(4, 3, 224, 224))
    folder = tempfile.mkdtemp(prefix="twinshade-bench-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    path = Path(folder, "model.onnx")
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), (x,), path, input_names=["x"], dynamo=False, opset_version=17)
    return Workload(f"{name}, batch {batch}", path, x.numpy(), module)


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
