"""The registry of backends. Each is a package with the names of `shared.device.Backend`."""

import importlib
from typing import cast

from twinshade.shared.contract.device import Backend

NAMES = ("webgpu", "webgl", "cpu")


def get(name: str) -> Backend:
    """Import a backend. That opens no device and loads no driver."""
    return cast(Backend, importlib.import_module(f"{__name__}.{name}"))
