"""NumPy's older functions, which share one `Generator`. Like any other, it refuses to draw under `ts.jit`."""

from typing import Any

from twinshade.core.arrays import Array, ArrayLike
from twinshade.random.generator import Generator, default_rng
from twinshade.shared import shapes
from twinshade.shared.dtypes import INT32

_generator: Generator | None = None


def _shared() -> Generator:
    global _generator
    _generator = _generator or default_rng()
    return _generator


def seed(seed: int | None = None) -> None:
    """Restart `rand`, `randn`, `randint`, `random` and `choice`. Their numbers are not NumPy's.

    >>> ts.random.seed(0)
    >>> float(ts.random.rand()) == float(ts.random.default_rng(0).random())
    True
    """
    global _generator
    _generator = default_rng(None if seed is None else shapes.integer("seed", "seed", seed, least=0))


def random(size: Any = None) -> Array:
    """Floats in [0, 1), from the generator that `seed` restarts.

    >>> ts.random.random((2, 3)).shape
    (2, 3)
    """
    return _shared().random(size)


def rand(*shape: int) -> Array:
    """As `random`, with the sizes given one by one.

    >>> ts.random.rand(2, 3).shape
    (2, 3)
    """
    return random(shape)


def randn(*shape: int) -> Array:
    """Normal floats of mean 0 and deviation 1, from the generator that `seed` restarts.

    >>> ts.random.randn(2, 3).shape
    (2, 3)
    """
    return _shared().standard_normal(shape)


def randint(low: ArrayLike, high: ArrayLike = None, size: Any = None, dtype: Any = INT32) -> Array:
    """Integers in [low, high), or in [0, low), from the generator that `seed` restarts.

    >>> ts.random.randint(4, 5, 2).tolist()
    [4, 4]
    """
    return _shared().integers(low, high, size, dtype)


def choice(a: ArrayLike, size: Any = None, replace: bool = True, p: ArrayLike = None) -> Array:
    """Rows of an array, or numbers below `a`, from the generator that `seed` restarts.

    >>> ts.random.choice([5, 7], 2, p=[0, 1]).tolist()
    [7, 7]
    """
    return _shared().choice(a, size, replace, p)
