"""What a model may ask for. Each limit is far above what real models need."""

from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from math import prod

from twinshade.shared.errors import LimitError, ModelError, TraceError
from twinshade.shared.sizes import is_size

MAX_ELEMENTS = 2**31 - 1  # in one tensor
MAX_HOST_ELEMENTS = 2**20  # in a tensor that the host makes; a larger one is the device's work
MAX_RANK = 32
MAX_NESTING = 32  # of branches, loops, functions and models inside one another
MAX_TRIPS = 100_000  # of one loop
RECURRENT_STEPS = 4  # in one trip of a recurrent layer's loop, since a step is short beside the host's work for a trip
MAX_UNROLLED = 256  # trips of a loop that are traced into one plan; a longer loop replays its body's plan instead

can_split = ContextVar("can_split", default=False)  # whether the trace under way may end early, at a TraceError
is_rolled = ContextVar("is_rolled", default=False)  # whether it is in a body that is traced once for all of its trips


def check_shape(what: str, shape: Sequence[int]) -> tuple[int, ...]:
    """A shape that a file declares, checked before anything is allocated for it."""
    if not all((isinstance(n, int) or is_size(n)) and n >= 0 for n in shape):
        raise ModelError(f"{what} has the shape {list(shape)}; sizes must be whole numbers, and not negative")
    if len(shape) > MAX_RANK:
        raise LimitError(f"{what} has {len(shape)} axes; the limit is {MAX_RANK}")
    if prod(max(n, 1) for n in shape) > MAX_ELEMENTS:
        raise LimitError(f"{what} has the shape {list(shape)}; the limit is {MAX_ELEMENTS:,} elements")
    return tuple(shape)


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise LimitError(
            f"the model nests graphs more than {MAX_NESTING} deep, which is the limit; does a function call itself?"
        )


def leave_trace(reason: str) -> None:
    """Have the runner call this step untraced, at every run. Inside a user's own trace, this does nothing."""
    if can_split.get() or is_rolled.get():
        raise TraceError(reason)


def check_trips(count: int) -> None:
    if count > MAX_TRIPS:
        raise LimitError(f"the loop needs more than {MAX_TRIPS:,} trips, which is the limit")


def trips(count: int | None = None) -> Iterator[int]:
    """The numbers of a loop's trips: `count` of them, or if that is None, until the caller breaks off."""
    check_trips(count or 0)
    for trip in range(MAX_TRIPS + 1 if count is None else count):
        if max(trip, count or 0) > MAX_UNROLLED:
            leave_trace("the loop is too long to unroll")
        yield trip
    if count is None:
        check_trips(MAX_TRIPS + 1)
