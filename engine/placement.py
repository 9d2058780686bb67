"""The Array API's devices. Each is the name of a backend."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

from twinshade.choice import use_backend

Device: TypeAlias = str


def placed(device: Device | None) -> AbstractContextManager[Any]:
    """A block in which ops run on `device`, if one is given."""
    return nullcontext() if device is None else use_backend(device)
