"""Where each element sits in a buffer or texture. Storage is always whole *quads* of four lanes.

For a matrix with rows abc, def and ghi (a dot is a padding lane, which holds junk):

    flat      abcd efgh i...          no padding; the same for every shape of this size
    rows      abc. def. ghi.          1×4 runs: each row starts a quad
    blocks    abde c.f. gh.. i...     2×2 blocks of the last two axes

A layout maps row-major element numbers, so a reshape never moves anything.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from twinshade.shared.dtypes import HostArray
from twinshade.shared.expressions import indices
from twinshade.shared.expressions.expr import Expr, Index
from twinshade.shared.shapes import Shape, ceil_div


class Layout(NamedTuple):
    """A stack of matrices, `shape`, cut into quads of `tile` rows and columns."""

    shape: tuple[int, int, int]
    tile: tuple[int, int] = (1, 4)

    @staticmethod
    def flat(size: int) -> "Layout":
        return Layout((1, 1, size))

    @staticmethod
    def rows(size: int, width: int) -> "Layout":
        return Layout.flat(size) if width % 4 == 0 else Layout((1, size // width, width))

    @staticmethod
    def blocks(shape: Shape) -> "Layout":
        return Layout((prod(shape[:-2]), shape[-2], shape[-1]), (2, 2))

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def is_flat(self) -> bool:
        return self.shape[:2] == (1, 1)

    @property
    def grid(self) -> tuple[int, int, int]:
        """The shape, in quads."""
        return self.shape[0], ceil_div(self.shape[1], self.tile[0]), ceil_div(self.shape[2], self.tile[1])

    @property
    def quads(self) -> int:
        return prod(self.grid)

    def first(self, count: int) -> "Layout":
        """The layout of the first `count` elements, or of little more."""
        if self.is_flat:
            return Layout.flat(count)
        matrices, rows, columns = self.shape
        shape = (
            (1, ceil_div(count, columns), columns)
            if matrices == 1
            else (ceil_div(count, rows * columns), rows, columns)
        )
        return Layout(shape, self.tile)

    def position(self, number: Expr) -> Expr:
        """Four times the quad, plus the lane, of the element with this number."""
        if self.is_flat:
            return number
        matrix, row, column = indices.unravel(number, self.shape)
        height, width = self.tile
        quad = indices.ravel((matrix, row // height, column // width), self.grid)
        return quad * 4 + row % height * width + column % width

    def lanes(self, quad: Expr) -> list[Index]:
        """The matrix, row and column of each lane. Those of a padding lane are out of range."""
        matrix, row, column = indices.unravel(quad, self.grid)
        height, width = self.tile
        return [(matrix, row * height + lane // width, column * width + lane % width) for lane in range(4)]

    def unpack(self, stored: HostArray) -> HostArray:
        """The elements in row-major order, from whole quads."""
        matrices, rows, columns = self.grid
        tiles = stored[: self.quads * 4].reshape(*self.grid, *self.tile).transpose(0, 1, 3, 2, 4)
        padded = tiles.reshape(matrices, rows * self.tile[0], columns * self.tile[1])
        return np.ascontiguousarray(padded[:, : self.shape[1], : self.shape[2]]).reshape(-1)
