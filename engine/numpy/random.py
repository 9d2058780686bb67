"""NumPy's own generators, so that a seed gives NumPy's numbers. They draw on the host, and the draws are uploaded."""

from typing import Any

import numpy as np

from twinshade.numpy.arrays import ndarray
from twinshade.numpy.hosted import host_step
from twinshade.numpy.naming import name_functions
from twinshade.numpy.operands import to_host

_BORROWED = ["BitGenerator", "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64", "SeedSequence"]
_SHARED = [name for name in np.random.__all__ if name.islower() and name not in ("default_rng", "shuffle")]
__all__ = ["Generator", "RandomState", "default_rng", "shuffle"]
__all__ += _BORROWED + _SHARED


def _drawing(own: Any) -> Any:
    return own if not callable(own) or own.__name__.endswith("_state") else host_step(own, traceable=False)


def _shuffle(source: Any, x: Any, **axis: int) -> None:
    if not isinstance(x, ndarray):
        source.shuffle(x, **axis)
        return
    along = axis.get("axis", 0)
    x[...] = x.take(host_step(source.permutation, traceable=False)(x.shape[along]), along)


class _Source:
    def __init__(self, own: Any) -> None:
        self._own = own

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _drawing(getattr(self._own, name))


class Generator(_Source):
    """With every method of NumPy's."""

    def __init__(self, bit_generator: Any) -> None:
        super().__init__(np.random.Generator(bit_generator))

    def shuffle(self, x: Any, axis: int = 0) -> None:
        _shuffle(self._own, x, axis=axis)

    def spawn(self, n_children: int) -> list["Generator"]:
        return [Generator(child) for child in self.bit_generator.spawn(n_children)]


class RandomState(_Source):
    """With every method of NumPy's."""

    def __init__(self, seed: Any = None) -> None:
        super().__init__(np.random.RandomState(to_host(seed)))

    def shuffle(self, x: Any) -> None:
        _shuffle(self._own, x)


def default_rng(seed: Any = None) -> Generator:
    return seed if isinstance(seed, Generator) else Generator(np.random.default_rng(to_host(seed)).bit_generator)


def shuffle(x: Any) -> None:
    _shuffle(np.random, x)


globals().update({name: _drawing(getattr(np.random, name)) for name in _SHARED})
globals().update({name: getattr(np.random, name) for name in _BORROWED})
name_functions(globals())
