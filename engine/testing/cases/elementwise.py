"""Element-wise functions."""

from collections.abc import Iterator

import numpy as np

import twinshade as ts

from . import Case, Generator, awkward_shape, data


def cases(rng: Generator) -> Iterator[Case]:
    shape = awkward_shape(rng, 3)
    yield Case("add broadcast", ts.add, np.add, (data(rng, shape), data(rng, shape[1:])), (0, 1))
