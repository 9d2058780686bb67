"""The op cases: calls on seeded shapes, each with a reference written in NumPy alone.

Every module here is a family, and defines `cases(rng)`. The test suite, the gradient checker and
`twinshade parity` all run them.
"""

import importlib
import pkgutil
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from twinshade.core import trees
from twinshade.core.host import to_host
from twinshade.shared.dtypes import HostArray
from twinshade.testing.compare import Difference, compare
from twinshade.testing.harness import ParityReport, parity

Generator = np.random.Generator


@dataclass(frozen=True)
class Case:
    """`fn(*args)` should equal `reference(*args)`, with 64 bits read as 32.

    The gradient with respect to each argument in `differentiable` is checked by finite differences of
    the reference in float64, so those arguments should be small, and away from any kink. An `elementwise`
    case is judged element by element, so that a large result hides no error in a small one.
    """

    name: str
    fn: Callable[..., Any]
    reference: Callable[..., Any]
    args: tuple[HostArray, ...] = ()
    differentiable: tuple[int, ...] = ()
    elementwise: bool = False

    def expected(self) -> list[HostArray]:
        with np.errstate(all="ignore"):
            return [to_host(leaf) for leaf in trees.flatten(self.reference(*(a.copy() for a in self.args)))[0]]

    def run(self, backends: Sequence[str] | None = None) -> tuple[ParityReport, dict[str, list[Difference]]]:
        """The parity report, and each backend's differences from the reference."""
        report, expected = parity(self.fn, *self.args, backends=backends, elementwise=self.elementwise), self.expected()
        ran = {name: result.outputs for name, result in report.results.items() if not result.error}
        return report, {
            name: [compare(*pair, elementwise=self.elementwise) for pair in zip(outputs, expected, strict=True)]
            for name, outputs in ran.items()
        }


def families() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))


def family_cases(family: str, seed: int = 0) -> Iterator[Case]:
    rng = np.random.default_rng([seed, zlib.crc32(family.encode())])
    return importlib.import_module(f"{__name__}.{family}").cases(rng)


def awkward_shape(rng: Generator, rank: int, least: int = 1) -> tuple[int, ...]:
    """Sizes around a quad's four lanes, where packing goes wrong."""
    return tuple(int(n) for n in rng.choice([n for n in (0, 1, 2, 3, 4, 5, 7, 8) if n >= least], rank))


def data(rng: Generator, shape: Sequence[int], dtype: Any = np.float32) -> HostArray:
    """Normal floats, or integers from all over their range."""
    kind, size = np.dtype(dtype).kind, tuple(shape)
    if kind in "iu":
        return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, size, dtype, endpoint=True))
    values = rng.standard_normal(size) + (1j * rng.standard_normal(size) if kind == "c" else 0)
    return np.asarray(values > 0 if kind == "b" else values, dtype)
