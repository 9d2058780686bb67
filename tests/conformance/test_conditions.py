"""Random nests of comparisons, logic and `where`, which a driver's optimiser may get wrong, against NumPy."""

import operator

import numpy as np
import pytest
from support import sample

import twinshade.numpy as tn

ORDERS = (operator.lt, operator.le, operator.gt, operator.ge)


def nest(xp, seed, dtype):
    rng = np.random.default_rng(seed)
    keys, ties = ([xp.array(rng.integers(0, 3, 12).astype(kind)) for _ in range(2)] for kind in (dtype, "u4"))

    def pair(depth):
        if depth and rng.random() < 0.6:
            holds = condition(depth - 1)
            return [xp.where(holds, *both) for both in zip(pair(depth - 1), pair(0), strict=True)]
        which, part = rng.integers(2), rng.choice([..., ..., ..., 0])
        return keys[which][part], ties[which][part]

    def before(depth):
        (a, b), (c, d), order = pair(depth), pair(depth), rng.choice(ORDERS)
        forms = (
            lambda: (a < c) | ((a == c) & order(b, d)),
            lambda: (a <= c) & ((a != c) | order(b, d)),
            lambda: (a > c) | ~((a != c) | order(b, d)),
        )
        return rng.choice(forms)()

    def condition(depth):
        first = before(depth)
        return first & ~(before(0) | before(0)) if rng.random() < 0.7 else first | ~before(0)

    return condition(int(np.dtype(dtype).itemsize == 4))  # in pairs, each comparison is a nest already


@pytest.mark.parametrize("seed", sample(range(600)))
def test_nest(backend, seed):
    dtype = ("i4", "u4", "f4", "i4", "i8", "f8")[seed % 6]
    np.testing.assert_array_equal(np.asarray(nest(tn, seed, dtype)), nest(np, seed, dtype))
