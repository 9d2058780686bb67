"""`twinshade doctor`: what this machine has, whether it computes rightly, and how to get what is missing."""

import argparse
import platform
import warnings
from importlib.metadata import PackageNotFoundError, version

import numpy as np

import twinshade as ts
from twinshade import backends
from twinshade.runtime.choice import list_devices
from twinshade.shared.contract.device import DeviceInfo
from twinshade.testing.compare import compare

from .terminal import literal_console


def versions() -> str:
    """The line that a bug report starts with."""
    parts = [f"twinshade {ts.__version__}", f"Python {platform.python_version()}", platform.platform()]
    for package in ("numpy", "wgpu", "moderngl", "glcontext"):
        try:
            parts.append(f"{package} {version(package)}")
        except PackageNotFoundError:
            parts.append(f"{package} missing")
    return ", ".join(parts)


def self_check(info: DeviceInfo) -> str:
    """What is wrong with a map, a reduction and a contraction on this device, or "" if nothing is."""
    a = np.random.default_rng(0).standard_normal((37, 67), np.float32)
    whole = np.array([2**31 - 2, -(2**24) - 1, 7], np.int32)
    try:
        with ts.use_backend(info.backend, info.index):
            pairs = {
                "pad": (ts.pad(a, 1, constant_values=5), np.pad(a, 1, constant_values=5)),
                "integers": (ts.asarray(whole) + 1, whole + 1),
                "argmax": (ts.argmax(a, axis=1), a.argmax(1).astype(np.int32)),
                "matmul": (ts.matmul(a, a.T), a @ a.T),
            }
            differences = {name: compare(np.asarray(got), want) for name, (got, want) in pairs.items()}
    except ts.TwinshadeError as error:
        return str(error)
    return "; ".join(f"{name}: {difference}" for name, difference in differences.items() if not difference.ok)


def doctor(arguments: argparse.Namespace) -> int:
    say = literal_console().print
    say(versions())
    healthy, has_gpu = True, False
    for backend in backends.NAMES:
        say(f"\n{backend}", style="bold")
        try:
            found = list_devices(backend)
        except ts.BackendError as error:
            say(f"  missing: {error}", style="red")
            healthy = False
            continue
        for info in found:
            say(f"  {info}, {info.driver}")
            for name, limit in info.limits.items():
                say(f"    {name}: {limit:,}", style="dim")
            problem = self_check(info)
            say(f"    self-check: {f'FAILED, {problem}' if problem else 'ok'}", style="red" if problem else "green")
            healthy, has_gpu = healthy and not problem, has_gpu or info.hardware
    with warnings.catch_warnings(action="ignore", category=ts.SoftwareDeviceWarning):
        say(f"\nWork will run on {ts.current_device()}. TWINSHADE_BACKEND and TWINSHADE_DEVICE change that.")
    if not has_gpu:
        say(
            "No GPU was found. If there is one, install its maker's driver with Vulkan and EGL; in a container, "
            "also pass the device in (for NVIDIA, set NVIDIA_DRIVER_CAPABILITIES=all).",
            style="yellow",
        )
    return 0 if healthy else 1
