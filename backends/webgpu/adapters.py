"""The adapters that wgpu finds, best first."""

import os
import sys
import tempfile
from functools import cache
from typing import Any

import wgpu

from twinshade.shared.device import DeviceInfo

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
        return list(wgpu.gpu.enumerate_adapters_sync())
    finally:
        if quiet:
            del os.environ["XDG_RUNTIME_DIR"]


@cache
def adapters() -> list[tuple[DeviceInfo, Any]]:
    def rank(adapter: Any) -> tuple[bool, bool, int]:
        through_gl = adapter.info["backend_type"].startswith("OpenGL")
        return not _is_hardware(adapter), through_gl, _TYPE_ORDER.get(adapter.info["adapter_type"], 2)

    found = []
    for index, adapter in enumerate(sorted(_enumerate(), key=rank)):
        driver = f"{adapter.info['backend_type']} {adapter.info['description']}".strip()
        limits = {name: adapter.limits[name] for name in _SHOWN}
        if limits["max-compute-invocations-per-workgroup"]:  # an old GL driver has no compute stage
            info = DeviceInfo("webgpu", index, adapter.info["device"], driver, _is_hardware(adapter), limits)
            found.append((info, adapter))
    return found
