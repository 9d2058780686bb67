"""The simplifier, by property: whatever it builds evaluates as the same Python arithmetic does."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from twinshade.backends.cpu.evaluate import Evaluator
from twinshade.shared.contract import lanes
from twinshade.shared.definitions.forms import Slot, load
from twinshade.shared.dtypes import FLOAT32
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import const, counter, wrap
from twinshade.shared.expressions.loops import loop
from twinshade.shared.expressions.scalar import maximum, minimum
from twinshade.shared.expressions.simplify import select

EXTENTS = (7, 4, 24)
VARIABLES = [counter(name, n) for name, n in zip("abc", EXTENTS, strict=True)]
GRIDS = np.ix_(*(np.arange(n, dtype=np.int32) for n in EXTENTS))
NUMBERS = st.sampled_from([1, 2, 3, 4, 6, 8, 12, 24, 96, 2**16, 2**30, 2**31 - 1])
SIGNED = NUMBERS | NUMBERS.map(lambda n: -n)

# Each is a pair: an expression, and its values as NumPy computes them with 32-bit wrapping.
LEAVES = st.sampled_from(list(zip(VARIABLES, GRIDS, strict=True))) | SIGNED.map(lambda n: (const(n), np.int32([n])))


def grow(inner):
    def both(function, *strategies):
        return st.builds(lambda *parts: tuple(function(*side) for side in zip(*parts, strict=True)), *strategies)

    def same(numbers):
        return numbers.map(lambda n: (n, np.int32(n)))

    return st.one_of(
        both(lambda x, k, y: x * k + y, inner, same(SIGNED), inner),
        both(lambda x, y: x - y, inner, inner),
        both(lambda x, y: x * y, inner, inner),
        both(lambda x, k: x // k, inner, same(NUMBERS)),
        both(lambda x, k: x % k, inner, same(NUMBERS)),
        both(lambda x, k: x % k + x // k * k, inner, same(NUMBERS)),
        both(lambda x, y: x & y, inner, inner),
        st.builds(lambda x, y: (minimum(x[0], y[0]), np.minimum(x[1], y[1])), inner, inner),
        st.builds(lambda x, y: (maximum(x[0], y[0]), np.maximum(x[1], y[1])), inner, inner),
        st.builds(lambda x, y, z: (select(x[0] < y[0], z[0], x[0]), np.where(x[1] < y[1], z[1], x[1])), *[inner] * 3),
    )


def evaluate(x):
    evaluator = Evaluator([], {}, [(var, range(n)) for var, n in zip(VARIABLES, EXTENTS, strict=True)])
    with np.errstate(all="ignore"):
        return np.broadcast_to(evaluator.values([wrap(x)])[0], EXTENTS)


@settings(max_examples=1200, derandomize=True, deadline=None, database=None)
@given(st.recursive(LEAVES, grow, max_leaves=10))
def test_simplified_integers_keep_their_values_and_ranges(pair):
    x, want = pair
    np.testing.assert_array_equal(evaluate(x), np.broadcast_to(want, EXTENTS))
    assert x.lo <= want.min() and want.max() <= x.hi


@pytest.mark.parametrize("shape", [(3, 5), (2, 3, 4), (7, 1, 6, 2), (2, 2, 3, 2, 2), (5, 8, 4, 12)])
def test_ravel_undoes_unravel(shape):
    number = counter("n", int(np.prod(shape)))
    assert indices.ravel(indices.unravel(number, shape), shape) is number


@pytest.mark.parametrize(("offset", "fetches"), [(0, 1), (4, 1), (1, 2), (-1, 2)])
def test_four_lanes_share_their_fetches(offset, fetches):
    quad, i = counter("quad", 100), counter("i", 400)
    four = rewrite.spread([load(Slot(0, FLOAT32), [i + offset])], [{i: quad * 4 + lane} for lane in range(4)])
    kinds = [x.kind for x in rewrite.walk(lanes.pack_loads([x for (x,) in four]))]
    assert (kinds.count("fetch"), kinds.count("load")) == (fetches, 0)


def test_lanes_of_nested_loops_become_one_nest():
    a, b, _ = VARIABLES
    total = loop(3, 0, lambda i, outer: outer + loop(4, a, lambda j, inner: inner + i * j))
    found = [x for (x,) in rewrite.spread([total], [{a: b + lane} for lane in range(3)])]
    assert [x.kind for x in rewrite.walk(found)].count("loop") == 2
    assert rewrite.trips(found) == 3 * (1 + 4)
    for lane, x in enumerate(found):
        np.testing.assert_array_equal(evaluate(x), np.broadcast_to(3 * (GRIDS[1] + lane) + 18, EXTENTS))


def test_a_loop_that_uses_anothers_result_runs_after_it():
    first = loop(200, VARIABLES[0], lambda i, total: total + i)
    assert rewrite.trips([loop(200, 0, lambda i, total: total + first * i)]) == 400
