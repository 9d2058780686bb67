"""An op case, through the parity harness and against its NumPy reference."""

from contextlib import suppress

import numpy as np
import pytest
from support import assert_close

import twinshade as ts
from twinshade.core import trees
from twinshade.shared.shapes import power_of_two
from twinshade.testing.cases import family_cases
from twinshade.transforms.replay import trace_call

# These take a software driver minutes to compile, so conformance runs them on the GPU backends.
SLOW_FAMILIES = ("fourier", "linalg", "shorthands")


def cases_of(families):
    return [pytest.param(case, id=f"{family}-{case.name}") for family in families for case in family_cases(family)]


def check_case(case, backends=None):
    report, differences = case.run(backends)
    assert report.ok, str(report)
    for backend, found in differences.items():
        assert all(difference.ok for difference in found), f"{backend}: {', '.join(map(str, found))}"


def with_lengths(fn, *args):
    """`fn(*args)` with every size known only at run time, after a run that leaves NaN wherever there is padding."""
    axes = {n: {axis: f"size {size}" for axis, size in enumerate(x.shape)} for n, x in enumerate(args) if x.ndim}
    jitted = ts.jit(lambda *given: fn(*given), dynamic=axes)
    shapes = [[n and power_of_two(n) for n in x.shape] for x in args]
    with suppress(ts.TwinshadeError):  # it may not take those shapes
        ts.compute(
            jitted(
                *(np.full(s, np.nan if x.dtype.kind in "fc" else 1, x.dtype) for s, x in zip(shapes, args, strict=True))
            )
        )
    return jitted(*args)


def in_a_batch(fn, *args):
    """`fn(*args)`, as the middle one of three examples under vmap."""
    return ts.tree_map(lambda y: y[1], ts.vmap(fn)(*(np.stack([np.flip(x), x, np.flip(x)]) for x in args)))


def check_transformed(case, transform):
    """On the current backend. A case that reads its arguments back must say so."""
    try:
        trace_call(case.fn, case.args)
    except ts.TraceError:
        with pytest.raises(ts.TraceError):
            transform(case.fn, *case.args)
        return
    for got, want in zip(trees.flatten(transform(case.fn, *case.args))[0], case.expected(), strict=True):
        assert_close(got, want, elementwise=case.elementwise)
    if case.differentiable:

        def total(*args):
            return sum(ts.sum(ts.sin(ts.real(y))) for y in trees.flatten(case.fn(*args))[0] if y.dtype.kind in "fc")

        def slopes(fn):
            return ts.grad(fn, case.differentiable)

        if transform is in_a_batch:  # the gradient is outermost, so that the batched ops' own rules apply
            found = slopes(lambda *args: ts.vmap(total)(*(ts.stack([x, x]) for x in args)).mean())(*case.args)
        else:
            found = transform(slopes(total), *case.args)
        for got, plain in zip(found, slopes(total)(*case.args), strict=True):
            assert_close(got, np.asarray(plain), rtol=2e-3, atol=1e-3)
