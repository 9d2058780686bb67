"""NumPy's stateful interface, over keys."""

import secrets
import threading
from math import prod
from typing import Any

import numpy as np

from twinshade import functions as xp
from twinshade.core import context
from twinshade.core.arrays import Array, ArrayLike, as_array, asarray
from twinshade.random import distributions, keys
from twinshade.shared import shapes
from twinshade.shared.dtypes import FLOAT32, INT32
from twinshade.shared.errors import ArgumentError, ShapeError, TraceError

_ROUNDING = 1e-5  # of the greatest weight; one found by subtraction may be this far below 0
_counting = threading.Lock()  # one for all, so that a Generator holds nothing that cannot be pickled


class Generator:
    """A source of draws with the methods of NumPy's, but other numbers. Make one with `default_rng`."""

    def __init__(self, key: Array) -> None:
        self._key, self._draws = keys.as_key("Generator", key).copy(), 0

    def _next_key(self) -> Array:
        if context.current().tracing and not self._key._node.abstract:
            raise TraceError(
                "a Generator, or rand and its kin, would give the same numbers at every call of a jitted function; "
                "pass the function a key, and draw from that"
            )
        with _counting:
            number, self._draws = self._draws, self._draws + 1
        return keys.fold_in(self._key, number)

    def random(self, size: Any = None, dtype: Any = FLOAT32) -> Array:
        """Floats in [0, 1)."""
        return distributions.uniform(self._next_key(), size, dtype=dtype)

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Any = None) -> Array:
        """Floats in [low, high)."""
        return distributions.uniform(self._next_key(), size, low, high)

    def standard_normal(self, size: Any = None, dtype: Any = FLOAT32) -> Array:
        """Normal floats of mean 0 and deviation 1."""
        return distributions.normal(self._next_key(), size, dtype=dtype)

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Any = None) -> Array:
        """Normal floats."""
        return distributions.normal(self._next_key(), size, loc, scale)

    def integers(self, low: ArrayLike, high: ArrayLike = None, size: Any = None, dtype: Any = INT32) -> Array:
        """Integers in [low, high), or in [0, low)."""
        return distributions.integers(self._next_key(), size, low, high, dtype=dtype)

    def permutation(self, x: ArrayLike, axis: int = 0) -> Array:
        """An array's slices, or the numbers below `x`, in random order."""
        return distributions.permutation(self._next_key(), x, axis)

    def choice(self, a: ArrayLike, size: Any = None, replace: bool = True, p: ArrayLike = None) -> Array:
        """Rows of an array, or numbers below `a`, drawn evenly or in proportion to `p`."""
        if np.ndim(replace):
            raise ArgumentError(f"choice: replace is True or False, not {replace!r}; it takes (a, size), and no key")
        pool, shape = as_array(a, "choice"), shapes.as_shape("choice", () if size is None else size)
        pool = pool if pool.ndim else xp.arange(shapes.integer("choice", "a", a, least=0))
        n, count = len(pool), prod(shape)
        if count > n and not (replace and n):
            raise ArgumentError(f"choice: cannot draw {count} of {n} with replace={replace}; draw fewer")
        weights = None if p is None else _weights(p, n, needed=min(count, 1) if replace else count)
        if weights is None or not count:
            picks = self.integers(max(n, 1), size=count) if replace else self.permutation(n)[:count]
        elif replace:
            totals = xp.cumsum(weights)
            picks = xp.searchsorted(totals, self.uniform(0, totals[-1], count), side="right")
        else:  # the first to arrive, after exponential waits at these rates
            picks = xp.argsort(-xp.log(self.random(n)) / weights)[:count]
        return xp.take(pool, xp.reshape(picks, shape), axis=0)


def _weights(p: ArrayLike, n: int, needed: int) -> Array:
    """`choice`'s weights, of which `needed` must be above 0. Their values are checked if the host knows them."""
    weights = asarray(p, dtype=FLOAT32)
    if weights.shape != (n,):
        raise ShapeError(f"choice: p has shape {weights.shape}; give one probability for each of {n}")
    if (known := weights._node.host) is not None:
        if (wrong := known[~np.isfinite(known) | (known < -_ROUNDING * known.max(initial=0))]).size:
            raise ArgumentError(f"choice: p holds {wrong[0]}; give finite probabilities of 0 or more")
        if (possible := np.count_nonzero(known > 0)) < needed:
            raise ArgumentError(f"choice: p has {possible} probabilities above 0, and this draw needs {needed}")
    return xp.where(weights > 0, weights, 0)


def default_rng(seed: ArrayLike = None) -> Generator:
    """A `Generator` for an integer seed or a key, or with neither for a seed from the operating system.

    A `Generator` is returned as it is.

    >>> rng = ts.random.default_rng(0)
    >>> rng.normal(size=(2, 3)).shape
    (2, 3)
    """
    if isinstance(seed, Generator):
        return seed
    if getattr(seed, "shape", ()) == (2,):
        return Generator(keys.as_key("default_rng", seed))
    return Generator(keys.key(secrets.randbits(64) if seed is None else seed))
