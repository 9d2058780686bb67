"""The adapters that wgpu finds, best first."""

import os
import sys
import tempfile
from functools import cache
from typing import Any

import wgpu

from twinshade.backends import gl_binding
from twinshade.shared.device import DeviceInfo

from . import native  # noqa: F401  (importing it speeds up every first call into wgpu)

_TYPE_ORDER = {"DiscreteGPU": 0, "IntegratedGPU": 1, "CPU": 3}
_SOFTWARE = ("llvmpipe", "swiftshader", "softpipe", "basic render")
_SHOWN = (
    "max-buffer-size",
    "max-storage-buffer-binding-size",
    "max-storage-buffers-per-shader-stage",
    "max-compute-workgroup-storage-size",
    "max-compute-invocations-per-workgroup",
    "max-compute-workgroups-per-dimension",
)


def _is_hardware(adapter: Any) -> bool:
    name = adapter.info["device"].lower()
    return adapter.info["adapter_type"] != "CPU" and not any(word in name for word in _SOFTWARE)


def _enumerate() -> list[Any]:
    # Mesa's device-selection layer prints an error when this variable is missing, as it is on servers.
    quiet = sys.platform == "linux" and "XDG_RUNTIME_DIR" not in os.environ
    if quiet:
        os.environ["XDG_RUNTIME_DIR"] = tempfile.gettempdir()
    try:
        with gl_binding.set_aside():  # wgpu tries its GL backend too, which unbinds the application's context
            return list(wgpu.gpu.enumerate_adapters_sync())
    finally:
        if quiet:
            del os.environ["XDG_RUNTIME_DIR"]


def describe(adapter: Any, index: int) -> DeviceInfo:
    driver = f"{adapter.info['backend_type']} {adapter.info['description']}".strip()
    limits = {name: adapter.limits[name] for name in _SHOWN}
    return DeviceInfo("webgpu", index, adapter.info["device"], driver, _is_hardware(adapter), limits)


@cache
def adapters() -> list[tuple[DeviceInfo, Any]]:
    def rank(adapter: Any) -> tuple[bool, bool, int]:
        through_gl = adapter.info["backend_type"].startswith("OpenGL")
        return not _is_hardware(adapter), through_gl, _TYPE_ORDER.get(adapter.info["adapter_type"], 2)

    found = [(describe(adapter, index), adapter) for index, adapter in enumerate(sorted(_enumerate(), key=rank))]
    # An old GL driver has no compute stage.
    return [(info, adapter) for info, adapter in found if info.limits["max-compute-invocations-per-workgroup"]]
