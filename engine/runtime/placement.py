"""The Array API's devices. Each is a choice of backend, and may be given as its name."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

from twinshade.runtime.choice import Choice, choose, use_backend

Device: TypeAlias = Choice | str


def placed(device: Device | None) -> AbstractContextManager[Any]:
    """A block in which ops run on `device`, if one is given."""
    return nullcontext() if device is None else use_backend(choose(device, None, "device"))
