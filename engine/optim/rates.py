"""Schedules of the learning rate: functions of the count of steps taken, which run on the device and pickle."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike
from twinshade.core.options import numbers
from twinshade.shared.shapes import integer, integers

Schedule = Callable[[ArrayLike], Array]


def _rate(op: str, name: str, value: object) -> float:
    return float(numbers(op, name, value, least=0))


def _linear(start: float, steps: int, end: float, step: ArrayLike) -> Array:
    return end + (start - end) * xp.maximum(xp.subtract(steps, step), 0) / steps


def _cosine(start: float, steps: int, end: float, step: ArrayLike) -> Array:
    return end + (start - end) * xp.square(xp.sin(_linear(math.pi / 2, steps, 0.0, step)))


def _exponential(start: float, factor: float, every: int, step: ArrayLike) -> Array:
    return start * xp.pow(factor, xp.floor_divide(step, every))


def _stepped(start: float, milestones: Sequence[int], factor: float, step: ArrayLike) -> Array:
    return start * xp.pow(factor, sum(xp.where(xp.less(step, milestone), 0, 1) for milestone in milestones))


def _warmed(then: float | Schedule, steps: int, step: ArrayLike) -> Array:
    rate = then(xp.maximum(xp.subtract(step, steps), 0)) if callable(then) else then
    return rate * xp.where(xp.less(step, steps), xp.divide(step, max(steps, 1)), 1.0)


def linear_decay(start: float, steps: int, end: float = 0.0) -> Schedule:
    """A straight line from `start` to `end`, which it reaches after `steps` and keeps.

    >>> float(ts.optim.linear_decay(1.0, 4)(1))
    0.75
    """
    op = "linear_decay"
    return partial(_linear, _rate(op, "start", start), integer(op, "steps", steps, 1), _rate(op, "end", end))


def cosine_decay(start: float, steps: int, end: float = 0.0) -> Schedule:
    """Half a cosine wave from `start` to `end`, as `CosineAnnealingLR`. After `steps` it keeps `end`.

    >>> round(float(ts.optim.cosine_decay(1.0, 3)(1)), 3)
    0.75
    """
    op = "cosine_decay"
    return partial(_cosine, _rate(op, "start", start), integer(op, "steps", steps, 1), _rate(op, "end", end))


def exponential_decay(start: float, factor: float, every: int = 1) -> Schedule:
    """`start`, multiplied by `factor` after `every` so many steps, as `ExponentialLR` and `StepLR`.

    >>> round(float(ts.optim.exponential_decay(1.0, 0.5, every=10)(25)), 3)
    0.25
    """
    op = "exponential_decay"
    return partial(_exponential, _rate(op, "start", start), _rate(op, "factor", factor), integer(op, "every", every, 1))


def step_decay(start: float, milestones: Sequence[int], factor: float = 0.1) -> Schedule:
    """`start`, multiplied by `factor` at each of some counts of steps, as `MultiStepLR`.

    >>> round(float(ts.optim.step_decay(1.0, [30, 60])(45)), 3)
    0.1
    """
    op = "step_decay"
    counts = integers(op, "milestones", milestones, least=0)
    return partial(_stepped, _rate(op, "start", start), counts, _rate(op, "factor", factor))


def warmup(then: float | Schedule, steps: int) -> Schedule:
    """A straight rise from 0 over `steps`, to a rate or to a schedule, whose own count starts only then.

    >>> schedule = ts.optim.warmup(ts.optim.linear_decay(1.0, 8), 2)
    >>> [float(schedule(step)) for step in range(4)]
    [0.0, 0.5, 1.0, 0.875]
    """
    return partial(
        _warmed, then if callable(then) else _rate("warmup", "the rate", then), integer("warmup", "steps", steps, 0)
    )
