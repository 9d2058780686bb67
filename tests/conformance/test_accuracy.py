"""The largest error of each scalar function, in units in the last place of float32, against NumPy in float64.

Run as a script, it prints the table of docs/accuracy.md for this machine's devices:

    python tests/conformance/test_accuracy.py [backend ...]
"""

import math
import sys
from typing import NamedTuple

import numpy as np
import pytest

import twinshade as ts

SAMPLES = 2**18
TINY, HUGE = 1e-37, 3e38
ALL = (-HUGE, HUGE)
REFERENCES = {
    "erf": np.vectorize(math.erf),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(0, x),
}


class Row(NamedTuple):
    """`bound` allows for the worst that WGSL lets a driver do: 2.5 ulp in a division, 3 + 2|x| in exp(x)."""

    name: str
    bound: float
    domains: tuple[tuple[float, float], ...] = (ALL,)

    def __str__(self):
        return " × ".join("all" if domain == ALL else "{:g} to {:g}".format(*domain) for domain in self.domains)


ROWS = [
    Row("divide", 2.5, ((-1e18, 1e18), (1e-18, 1e18))),
    Row("sqrt", 4.5, ((TINY, HUGE),)),
    Row("rsqrt", 2, ((TINY, HUGE),)),
    Row("cbrt", 3),
    Row("hypot", 6, (ALL, ALL)),
    Row("remainder", 0.5, (ALL, (1e-30, HUGE))),  # a smaller divisor may be added to a denormal
    Row("fmod", 0, (ALL, ALL)),
    Row("exp", 5, ((-1, 1),)),
    Row("exp", 180, ((-87, 88),)),
    Row("exp2", 260, ((-126, 127),)),
    Row("expm1", 12, ((-HUGE, 1),)),
    Row("log", 6, ((TINY, HUGE),)),
    Row("log2", 7, ((TINY, HUGE),)),
    Row("log10", 8, ((TINY, HUGE),)),
    Row("log1p", 6, ((-1, HUGE),)),
    Row("pow", 40, ((0.1, 10), (-4, 4))),
    Row("pow", 400, ((1e-3, 1e3), (-12, 12))),
    Row("sin", 4),
    Row("cos", 4),
    Row("tan", 8),
    Row("asin", 8, ((-1, 1),)),
    Row("acos", 8, ((-1, 1),)),
    Row("atan", 6),
    Row("atan2", 6, (ALL, ALL)),
    Row("sinh", 16, ((-4, 4),)),
    Row("sinh", 185, ((-89, 89),)),
    Row("cosh", 185, ((-89, 89),)),
    Row("tanh", 8),
    Row("asinh", 8),
    Row("acosh", 8, ((1, HUGE),)),
    Row("atanh", 8, ((-1, 1),)),
    Row("erf", 5),
    Row("sigmoid", 16, ((-4, HUGE),)),
    Row("softplus", 16, ((-4, HUGE),)),
]


def arguments(rng, lo, hi):
    """Spread evenly over the floats of the domain, over its values, and over the part near 0 and 1."""
    floats = rng.integers(0, 2**32, 4 * SAMPLES, np.uint32).view(np.float32)
    near = rng.uniform(max(lo, -4), min(hi, 4), SAMPLES)
    values = np.concatenate([floats, rng.uniform(lo, hi, SAMPLES // 4), near], dtype=np.float32)
    return rng.choice(values[(lo <= values) & (values <= hi) & (abs(values) >= TINY)], SAMPLES)


def worst_error(row):
    """In ulp. Results that are denormal are left out, since a GPU may flush them."""
    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        args = [arguments(rng, *domain) for domain in row.domains]
        want = (REFERENCES.get(row.name) or getattr(np, row.name))(*(x.astype(np.float64) for x in args))
        got = np.asarray((getattr(ts, row.name, None) or getattr(ts.nn, row.name))(*args))
        counted = (want == 0) | ((abs(want) >= TINY) & (abs(want) <= HUGE))
        return np.max((abs(got - want) / np.spacing(abs(want).astype(np.float32)))[counted])


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row.name} {row}")
def test_accuracy(row, backend):
    assert worst_error(row) <= row.bound


def print_table(backends):
    columns = []
    for backend in backends:
        with ts.use_backend(backend):
            print(ts.current_device())
            columns.append([worst_error(row) for row in ROWS])
    print(f"\n| Function | Domain | Bound | {' | '.join(backends)} |\n|---|---|{'--:|' * (len(backends) + 1)}")
    for row, *errors in zip(ROWS, *columns, strict=True):
        print(f"| `{row.name}` | {row} | {row.bound:g} | {' | '.join(f'{error:.1f}' for error in errors)} |")


if __name__ == "__main__":
    print_table(sys.argv[1:] or ["webgpu", "webgl", "cpu"])
