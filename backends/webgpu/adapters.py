"""The adapters that wgpu finds, best first."""

import os
import sys
import tempfile
from functools import cache
from typing import Any

import wgpu

from twinshade.backends.common import gl_binding
from twinshade.shared.contract.device import DeviceInfo

from . import native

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
_SLOW_PATH = (
    f"the quick path into wgpu is off, because it was not written for wgpu {wgpu.__version__}, so small calls take "
    f'about three times as long; run: pip install "{native.REQUIREMENT}"'
)


def _is_hardware(adapter: Any) -> bool:
    name = adapter.info["device"].lower()
    return adapter.info["adapter_type"] != "CPU" and not any(word in name for word in _SOFTWARE)


@cache
def _enumerate() -> list[Any]:
    """Every adapter, kept for good: releasing a GL one would unbind the application's context."""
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
    notes = () if native.ENABLED else (_SLOW_PATH,)
    return DeviceInfo("webgpu", index, adapter.info["device"], driver, _is_hardware(adapter), limits, notes)


def _through_gl(adapter: Any) -> bool:
    return bool(adapter.info["backend_type"].startswith("OpenGL"))


@cache
def adapters() -> list[tuple[DeviceInfo, Any]]:
    """wgpu's GL backend is a last resort: it shows the same devices again, and cannot open on NVIDIA's driver."""
    found = [adapter for adapter in _enumerate() if adapter.limits["max-compute-invocations-per-workgroup"]]
    served = {_is_hardware(adapter) for adapter in found if not _through_gl(adapter)}
    found = [adapter for adapter in found if not (_through_gl(adapter) and _is_hardware(adapter) in served)]
    found.sort(key=lambda adapter: (not _is_hardware(adapter), _TYPE_ORDER.get(adapter.info["adapter_type"], 2)))
    return [(describe(adapter, index), adapter) for index, adapter in enumerate(found)]
