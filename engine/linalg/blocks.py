"""How a factorization goes through a matrix: a panel of vectors at a time, in a loop that is planned once.

The panel takes its small steps by itself, and then one matrix product applies them all to the rest. Every trip has
the same shapes, so that product covers the finished parts too. It costs less than the panel's launches do.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from twinshade import functions as xp
from twinshade.core.arrays import Array
from twinshade.core.ops import apply
from twinshade.functions.promotion import has_wide
from twinshade.functions.slicing import write_rows
from twinshade.runtime.choice import current_target
from twinshade.shared.dtypes import is_wide
from twinshade.shared.ops.views import Region, strided_slice
from twinshade.shared.shapes import ceil_div
from twinshade.transforms.control import fori_loop

from .matrices import identity, uniform

WIDTH = 32  # of a panel. At 64, solve's residuals grow by half
LEAST_WORK = 2**24  # products, from which panels repay the compiling of their many programs on Mesa
_WIDE_STEPS = 2  # in one launch. A program grows with their square, and in pairs Mesa takes minutes over eight
_UNROLL = 2  # short steps in a trip of a loop, which itself costs the host more than a launch


def waits_for_launches(a: Array) -> bool:
    """Whether the steps are many, on hardware that has row kernels and the matrices' own dtype."""
    if a.shape[-1] <= WIDTH:
        return False
    target = current_target()
    return target.is_hardware and target.fuses_rows and (target.tiles_wide or not is_wide(a.dtype))


@dataclass(frozen=True)
class Blocks:
    """So many panels, each of which has `groups` of `steps` that share a launch."""

    count: int
    groups: int
    steps: int

    @classmethod
    def of(cls, a: Array, most_steps: int, least_work: int | None = None) -> "Blocks":
        """Even blocks with a step for each column of `a`, or one for all of them if there is little work."""
        n, least_work = a.shape[-1], LEAST_WORK if least_work is None else least_work
        count = ceil_div(n, WIDTH) if n > WIDTH and a.size * n >= least_work else 1
        if is_wide(a.dtype) and not waits_for_launches(a):
            most_steps = min(most_steps, _WIDE_STEPS)
        most_steps = ceil_div(most_steps, 2) if a.dtype.kind == "c" else most_steps  # complex steps are long
        groups = ceil_div(n or 1, count * most_steps)
        return cls(count, groups, ceil_div(n or 1, count * groups))

    @property
    def width(self) -> int:
        return self.groups * self.steps

    @property
    def size(self) -> int:
        return self.count * self.width

    @property
    def group_numbers(self) -> list[Array]:
        return [uniform(group) for group in range(self.groups)]

    def part(self, x: Array, block: Array, axis: int) -> Array:
        """One block's share of an axis."""
        if self.count == 1 and x.shape[axis] == self.width:
            return x
        axis %= x.ndim
        shape = (*x.shape[:axis], self.width, *x.shape[axis + 1 :])
        return apply(strided_slice, x, Region((0,) * x.ndim, (1,) * x.ndim, shape, ((axis, self.width),)), block)

    def square(self, a: Array) -> Array:
        """Square matrices, continued to `size` by an identity matrix."""
        n = a.shape[-1]
        if n == self.size:
            return a
        places = xp.arange(self.size)
        return xp.where(
            (places[:, None] < n) & (places < n), padded(a, self.size, self.size), identity(a, self.size, self.size)
        )

    def run(
        self, step: Callable[[Array, Any], tuple[Any, Array]], state: Any, like: Array, reverse: bool = False
    ) -> tuple[Any, Array]:
        """The last of `state, rows = step(block, state)`, and all the rows, as matrices `like` those."""
        if self.count == 1:
            return step(uniform(0), state)

        def trip(number: Array, carried: tuple[Any, Array]) -> tuple[Any, Array]:
            block = self.count - 1 - number if reverse else number
            state, rows = step(block, carried[0])
            return state, write_rows(carried[1], block, rows[None])

        *batch, rows, columns = like.shape
        panels = xp.zeros((self.count, *batch, rows // self.count, columns), dtype=like.dtype)
        state, panels = fori_loop(0, self.count, trip, (state, panels))
        return state, xp.reshape(xp.moveaxis(panels, 0, -3), like.shape)


def repeat(count: int, step: Callable[[Array, Any], Any], state: Any, unroll: int = _UNROLL) -> Any:
    """As `fori_loop`, but so few steps that they fill one trip need no loop."""
    unroll = 1 if has_wide([state]) else unroll  # each copy of a step would be compiled
    if count > unroll:
        return fori_loop(0, count, step, state, unroll=unroll)
    for number in range(count):
        state = step(uniform(number), state)
    return state


def padded(x: Array, rows: int, columns: int) -> Array:
    """Matrices continued by zeros."""
    if x.shape[-2:] == (rows, columns):
        return x
    return xp.pad(x, [*((0, 0) for _ in x.shape[:-2]), (0, rows - x.shape[-2]), (0, columns - x.shape[-1])])
