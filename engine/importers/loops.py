"""A model's loops and branches as the engine's own, whose bodies are planned once.

Such a body is traced on placeholders, so it cannot do all that a model's may: change a shape from trip to trip,
keep a sequence, or draw random numbers. Those that do are run trip by trip instead.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from twinshade.core.arrays import Array
from twinshade.importers.limits import can_split, is_rolled
from twinshade.importers.positions import refuse_large
from twinshade.importers.sized import Sized
from twinshade.importers.values import Value, is_known, is_too_wide, on_device
from twinshade.runtime.scopes import scoped
from twinshade.shared.errors import BackendError, TraceError, TwinshadeError

Result = TypeVar("Result")


def rolled(attempt: Callable[[], Result]) -> Result | None:
    """What `attempt` makes with the engine's control flow, or None. A true error comes again, trip by trip."""
    try:
        with scoped(is_rolled, True), scoped(can_split, False):
            return attempt()
    except BackendError:
        raise
    except TwinshadeError:
        return None


def carried(values: Sequence[Value]) -> list[Array]:
    """Values as such a body takes and gives them."""
    if not all(type(x) in (Array, Sized) or is_known(x) for x in values) or any(map(is_too_wide, values)):
        raise TraceError("only tensors that the device can hold pass through a loop or branch of the plan")
    for x in values:
        refuse_large(x)
    return list(map(on_device, values))
