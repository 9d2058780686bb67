"""Every op case with its arguments widened to 64 bits, with its gradient, under `vmap` and with run-time lengths."""

from dataclasses import replace
from functools import partial

import pytest
from case_check import SLOW_FAMILIES
from support import sample
from wide_numbers import check_widened, check_widened_gradient, wide_cases

import twinshade as ts
from twinshade.testing.cases import families
from twinshade.transforms.replay import trace_call

SLOW = wide_cases(SLOW_FAMILIES)
CASES = [*wide_cases(family for family in families() if family not in SLOW_FAMILIES), *SLOW]


@pytest.fixture(autouse=True)
def in_good_time(case, way):
    if way in ("webgl", "webgpu in pairs") and any(case is slow.values[0] for slow in SLOW):
        pytest.skip("in pairs it takes Mesa minutes to compile; test_wide_linalg.py has its kernels")


@pytest.mark.parametrize("case", sample(CASES))
def test_values(case, way):
    check_widened(case)


@pytest.mark.parametrize("case", sample(case for case in CASES if case.values[0].differentiable))
def test_gradient(case, way):
    check_widened_gradient(case)


def _batched(fn, *args):
    return ts.tree_map(lambda y: y[1], ts.vmap(fn)(*(ts.stack([ts.flip(x), x]) for x in args)))


def _with_lengths(fn, *args):
    return ts.jit(lambda *given: fn(*given), dynamic={n: range(x.ndim) for n, x in enumerate(args) if x.ndim})(*args)


@pytest.mark.parametrize("transform", [_batched, _with_lengths])
@pytest.mark.parametrize("case", sample(CASES))
def test_transformed(case, transform, way):
    try:
        trace_call(case.fn, case.args)
    except ts.TraceError:
        pytest.skip("it reads its arguments back")
    check_widened(replace(case, fn=partial(transform, case.fn)))
