"""Shape arithmetic, and the checks on shapes, axes and options that every function shares."""

import operator
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from math import prod
from typing import Any, TypeAlias

from twinshade.shared.errors import ArgumentError, AxisError, LimitError, ShapeError, TraceError
from twinshade.shared.sizes import is_size

Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = int | Sequence[int] | None

MAX_ELEMENTS = 2**31 - 2**20  # indices are int32, and a launch rounds its size up


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


@lru_cache(maxsize=256)
def even_factors(n: int, most: int, count: int = 1) -> Shape | None:
    """At least `count` factors of `n` that are about equal, greatest first. None if one would be over `most`."""
    primes, rest = [], n
    for prime in range(2, most + 1):
        while rest % prime == 0:
            primes.append(prime)
            rest //= prime
    factors = [1] * count
    for prime in reversed(primes):
        factors[factors.index(min(factors))] *= prime
    if rest == 1 and max(factors) > most:
        return even_factors(n, most, count + 1)
    return tuple(sorted(factors, reverse=True)) if rest == 1 else None


def power_of_two(n: int) -> int:
    """The least power of two that is at least `n`."""
    return 1 << max(n - 1, 0).bit_length()


def strides(shape: Sequence[int]) -> Shape:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def check_size(op: str, shape: Shape) -> None:
    if prod(n for n in shape if n) > MAX_ELEMENTS:
        raise LimitError(f"{op}: shape {shape} is past the limit of {MAX_ELEMENTS:,} elements; work on it in pieces")


def integer(op: str, name: str, value: Any, least: int | None = None) -> int:
    try:
        number = value if is_size(value) else operator.index(value)
    except TraceError:
        raise
    except TypeError:
        raise ArgumentError(f"{op}: {name} must be an integer, not {value!r}") from None
    if least is not None and number < least:
        raise ArgumentError(f"{op}: {name} must be at least {least}, not {number}")
    return number


def integers(op: str, name: str, value: Any, count: int | None = None, least: int | None = None) -> Shape:
    """One integer or several as a tuple. A lone integer is repeated `count` times."""
    if type(value) is tuple and count is least is None and {int}.issuperset(map(type, value)):
        return value
    if not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0:
        return (integer(op, name, value, least),) * (1 if count is None else count)
    numbers = tuple(integer(op, name, item, least) for item in value)
    if count is not None and len(numbers) != count:
        raise ArgumentError(f"{op}: {name} needs {count} values, not {numbers}")
    return numbers


def as_shape(op: str, shape: Any) -> Shape:
    sizes = integers(op, "shape", shape)
    if any(n < 0 for n in sizes):
        raise ShapeError(f"{op}: shape {sizes} has a negative size; sizes must be 0 or more")
    check_size(op, sizes)
    return sizes


def option(op: str, name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(f"{op}: unknown {name} {value!r}; use one of {', '.join(map(repr, choices))}")
    return value


def normal_axis(op: str, axis: Any, rank: int) -> int:
    number = integer(op, "axis", axis)
    if not -rank <= number < rank:
        advice = f"use {-rank} to {rank - 1}" if rank else "it has no axis"
        raise AxisError(f"{op}: axis {number} is out of range for an array of rank {rank}; {advice}")
    return number % rank


def normal_axes(op: str, axes: Axes, rank: int) -> Shape:
    """Axes counted from 0, in the order given. None means all."""
    if axes is None:
        return tuple(range(rank))
    found = tuple(normal_axis(op, axis, rank) for axis in integers(op, "axis", axes))
    if len(set(found)) != len(found):
        raise AxisError(f"{op}: axes {axes} name an axis twice; give each once")
    return found


def broadcast(op: str, *shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, n in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = n
            elif n not in (1, result[axis]):
                raise ShapeError(
                    f"{op}: shapes {' and '.join(map(str, shapes))} do not broadcast; "
                    "counted from the last axis, sizes must be equal or 1"
                )
    return tuple(result)
