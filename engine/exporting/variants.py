"""The traces that together serve every length. A page cannot trace, so all are made beforehand.

One trace is tried for the widest ranges, and others for what its guards leave. Lengths at which the function
raises get none, and the runtime refuses them.
"""

import traceback
from itertools import product
from math import prod

import numpy as np

from twinshade.shared.dtypes import FLOAT32, FLOAT64, DType, HostArray
from twinshade.shared.errors import ArgumentError, BackendError, LimitError, TraceError
from twinshade.shared.shapes import power_of_two

from .capture import Capture, Domain, Lengths, Ranges, Returned
from .signature import Signature

MOST_VARIANTS = 64
_MOST_TRACES = 512  # counting those that raise
_MOST_POINTS = 2**26  # combinations of lengths at which guards are tested


class _Remainder:
    """The lengths within `ranges` that are still to be served. The mask spans only those that have mattered."""

    def __init__(self, ranges: Ranges) -> None:
        self._ranges = ranges
        self._mask: HostArray = np.ones((1,) * len(ranges), bool)

    def __bool__(self) -> bool:
        return bool(self._mask.any())

    def _values(self, name: str) -> HostArray:
        lo, hi = self._ranges[name]
        return np.arange(lo, hi + 1).reshape([-1 if other == name else 1 for other in self._ranges])

    def bounds(self) -> Ranges:
        found = dict(self._ranges)
        for axis, (name, (lo, _)) in enumerate(self._ranges.items()):
            if self._mask.shape[axis] > 1:
                places = np.flatnonzero(self._mask.any(tuple(n for n in range(self._mask.ndim) if n != axis)))
                found[name] = lo + int(places[0]), lo + int(places[-1])
        return found

    def largest(self) -> Lengths:
        back = np.unravel_index(np.argmax(self._mask.ravel()[::-1]), self._mask.shape)
        return {name: hi - int(steps) for (name, (_, hi)), steps in zip(self._ranges.items(), back, strict=True)}

    def remove(self, domain: Domain) -> None:
        narrower = [name for name, span in domain.ranges.items() if span != self._ranges[name]]
        guarded = [domain.names[number] for guard in domain.guards for number in guard.formula.lengths]
        values = {name: self._values(name) for name in (*narrower, *guarded)}
        shape = np.broadcast_shapes(self._mask.shape, *(x.shape for x in values.values()))
        if prod(shape) > _MOST_POINTS:
            raise LimitError(
                f"export: the function treats the lengths {list(values)} unevenly, and they have too many combinations "
                "to try. Give one name to those that must be equal, or use a smaller example"
            )
        served = np.ones(shape, bool)
        for name in narrower:
            served &= (domain.ranges[name][0] <= values[name]) & (values[name] <= domain.ranges[name][1])
        for guard in domain.guards:
            own = (values[name] if n in guard.formula.lengths else 0 for n, name in enumerate(domain.names))
            served &= guard.holds(np.broadcast_arrays(*own))  # type: ignore[arg-type]
        self._mask = self._mask & ~served


def capture_all(signature: Signature) -> list[Capture]:
    """The example's is first."""
    captures = _cover(signature, FLOAT32)
    if len(floats := {capture.floats for capture in captures}) > 1:  # all must take the same inputs
        captures = _cover(signature, None if None in floats else FLOAT64)
    for capture in captures:
        capture.finish()
    return captures


def _cover(signature: Signature, floats: DType | None) -> list[Capture]:
    example = {name: span.example for name, span in signature.lengths.items()}
    # An axis of length 1 broadcasts, and often allows a quicker schedule, so it has a trace of its own.
    pieces = [[(2, hi), (1, 1)] if lo == 1 < hi else [(lo, hi)] for lo, hi, _ in signature.lengths.values()]
    captures: list[Capture] = []
    traces = 0
    for spans in product(*pieces):  # the first of them holds the example
        left = _Remainder(dict(zip(example, spans, strict=True)))
        while left:
            at = left.largest() if captures else example
            capture, error = _attempt(signature, left.bounds(), at, floats)
            if error is None:
                _check(signature, capture, captures[0] if captures else capture, at)
                captures.append(capture)
            elif not captures:
                if isinstance(error, TraceError):
                    raise _refusal(error) from error
                raise error
            left.remove(capture.domain)
            if len(captures) > MOST_VARIANTS or (traces := traces + 1) > _MOST_TRACES:
                notes = (note for made in captures for note in made.trace.notes)
                cause = next(notes, f"it raised {error!r}" if error else "it branches on them")
                raise TraceError(
                    f"export: the function needs too many plans to serve every value of {list(example)} ({cause}). "
                    "Give one name to lengths that must be equal, leave one out of dynamic, or use a smaller example"
                )
    return captures


def _attempt(
    signature: Signature, ranges: Ranges, at: Lengths, floats: DType | None
) -> tuple[Capture, Exception | None]:
    """What needs a length's value over a wide range, as sorting does, often needs only its capacity."""
    capture = Capture(signature, ranges, at)
    try:
        capture.run(floats)
    except (BackendError, MemoryError):
        raise
    except Exception as error:
        return capture, error
    narrower = dict(ranges)
    for name in capture.pinned:
        (lo, hi), top = ranges[name], power_of_two(max(at[name], 1))
        narrower[name] = min(max(lo, top // 2 + 1), at[name]), min(hi, top)
    return (capture, None) if narrower == ranges else _attempt(signature, narrower, at, floats)


def _check(signature: Signature, capture: Capture, first: Capture, at: Lengths) -> None:
    def kinds(outputs: list[Returned]) -> list[str]:
        return [f"{x.name}: {x.dtype}" for x in outputs]

    where = f" at {dict(at)}" if at else ""
    if kinds(capture.outputs) != kinds(first.outputs):
        raise ArgumentError(
            f"export: every length must give the same outputs, but they are {kinds(capture.outputs)}{where}, "
            f"and {kinds(first.outputs)} for the example"
        )
    for old, new in zip(signature.state, capture.state, strict=True):
        if (old.dtype, old.shape) != (new.dtype, new.shape):
            shape = new.shape if all(isinstance(n, int) for n in new.shape) else "with a shape that varies"
            raise ArgumentError(
                f"export: state keeps its dtype and shape, but {old.name!r} is {old.dtype} {old.shape}, "
                f"and the output {new.name!r} is {new.dtype} {shape}{where}"
            )


def _refusal(error: TraceError) -> TraceError:
    """The error names the op whose result was wanted. This adds the public function that wanted it, if one did."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    ours = (frame for frame in frames if frame.f_globals.get("__name__", "").startswith("twinshade."))
    public = (frame.f_code.co_name for frame in ours if frame.f_code.co_name in frame.f_globals.get("__all__", ()))
    culprit = next(public, "the function")
    return TraceError(
        f"export: the data cannot decide a shape or a Python branch, but {culprit} depends on the data: {error}"
    )
