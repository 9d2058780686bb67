"""`twinshade doctor`: what this machine has, whether it computes rightly, and how to get what is missing."""

import argparse
import json
import os
import platform
import warnings
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np

import twinshade as ts
from twinshade import backends
from twinshade.runtime.choice import list_devices
from twinshade.shared.contract.device import DeviceInfo
from twinshade.testing.compare import compare

from . import report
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


def add_command(commands: Any) -> None:
    parser = commands.add_parser("doctor", help="list devices and limits, and check each")
    parser.add_argument(
        "--report",
        nargs="?",
        const="twinshade-report.json",
        type=Path,
        metavar="FILE.json",
        help="also run every form and schedule, and write a file for a bug report",
    )
    parser.set_defaults(handler=doctor)


def doctor(arguments: argparse.Namespace) -> int:
    say = literal_console().print
    say(versions())
    healthy, has_gpu, devices, missing = True, False, [], {}
    if arguments.report:
        arguments.report.touch()  # a wrong path fails before the long part
    for backend in backends.NAMES:
        say(f"\n{backend}", style="bold")
        try:
            found = list_devices(backend)
        except ts.BackendError as error:
            say(f"  missing: {error}", style="red")
            healthy, missing[backend] = False, str(error)
            continue
        for info in found:
            say(f"  {info}, {info.driver}")
            for name, limit in info.limits.items():
                say(f"    {name}: {limit:,}", style="dim")
            for note in info.notes:
                say(f"    note: {note}", style="yellow")
            problem = self_check(info)
            if arguments.report:
                devices.append(report.describe(info))
                problem = "; ".join(filter(None, [problem, *report.problems(devices[-1])]))
            say(f"    self-check: {f'FAILED, {problem}' if problem else 'ok'}", style="red" if problem else "green")
            healthy, has_gpu = healthy and not problem, has_gpu or info.hardware
    if arguments.report:  # before the chosen device is asked for, since that may raise
        whole = {"format": report.FORMAT, "versions": versions(), "missing": missing, "devices": devices}
        home = json.dumps(os.path.join(Path.home(), ""))[1:-1]  # a loader's error may name a library there
        arguments.report.write_text(json.dumps(whole, indent=1).replace(home, "~/"), encoding="utf-8")
        say(f"\nWrote {arguments.report}")
    with warnings.catch_warnings(action="ignore", category=ts.SoftwareDeviceWarning):
        say(f"\nWork will run on {ts.current_device()}. TWINSHADE_BACKEND and TWINSHADE_DEVICE change that.")
    if not has_gpu:
        say(
            "No GPU was found. If there is one, install its maker's driver with Vulkan and EGL; in a container, "
            "also pass the device in (for NVIDIA, set NVIDIA_DRIVER_CAPABILITIES=all).",
            style="yellow",
        )
    return 0 if healthy else 1
