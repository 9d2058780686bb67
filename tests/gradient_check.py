"""The one gradient checker: our rules against float64 central differences of a case's NumPy reference.

Both sides differentiate the same scalar, a seeded weighing of the case's results.
"""

import zlib
from functools import cached_property

import numpy as np
import pytest

import twinshade as ts
from twinshade.core import trees
from twinshade.testing.cases import families, family_cases

COORDINATES = 24  # checked one by one in each argument; a random direction covers the rest
STEP, SECOND_STEP = 1e-6, 1e-4


class GradientCheck:
    def __init__(self, case):
        self.case, self.rng = case, np.random.default_rng(zlib.crc32(case.name.encode()))
        self.args = [a.astype(np.result_type(a, np.float64)) if a.dtype.kind in "fc" else a for a in case.args]
        self.primals = [case.args[n] for n in case.differentiable]

    def _random(self, like):
        """Eighths, which every float dtype holds exactly."""
        real, imag = self.rng.choice([n / 8 for n in range(-12, 13) if n], (2, *like.shape))
        return np.asarray(real + 1j * imag if like.dtype.kind == "c" else real)

    def _reference(self, steps):
        args = [a.copy() for a in self.args]
        for n, step in steps.items():
            args[n] = np.asarray(args[n] + step)
        with np.errstate(all="ignore"):
            return [np.asarray(y) for y in trees.flatten(self.case.reference(*args))[0]]

    @cached_property
    def weights(self):
        """By the number of each float result. Elements that are not finite take no part."""
        results = enumerate(self._reference({}))
        return {n: np.where(np.isfinite(y), self._random(y), 0) for n, y in results if y.dtype.kind in "fc"}

    def _expected(self, steps, power):
        results = self._reference(steps)
        return sum(np.sum(w * np.where(w == 0, 0, results[n]) ** power).real for n, w in self.weights.items())

    def _ours(self, primals, power):
        given = dict(zip(self.case.differentiable, primals, strict=True))
        results = trees.flatten(self.case.fn(*(given.get(n, ts.asarray(a)) for n, a in enumerate(self.case.args))))[0]
        kept = {n: results[n] if w.all() else ts.where(w == 0, 0, results[n]) for n, w in self.weights.items()}
        return sum(_dot(y * self.weights[n], y if power == 2 else 1) for n, y in kept.items())

    def _directions(self, x):
        yield "a random direction", self._random(x)
        for number in self.rng.permutation(x.size)[:COORDINATES]:
            for unit in (1, 1j) if x.dtype.kind == "c" else (1,):
                direction = np.zeros(x.shape, type(unit * 1.0))
                direction.flat[number] = unit
                yield f"element {tuple(map(int, np.unravel_index(number, x.shape)))}", direction

    def _slopes(self, scalar, step):
        """Central differences of `scalar(position, offset)`, for each argument along each of its directions."""
        return [
            [(name, u, (scalar(n, step * u) - scalar(n, -step * u)) / (2 * step)) for name, u in self._directions(x)]
            for n, x in zip(self.case.differentiable, self.primals, strict=True)
        ]

    @cached_property
    def first_slopes(self):
        return self._slopes(lambda n, offset: self._expected({n: offset}, 1), STEP)

    @cached_property
    def tangents(self):
        return {n: self._random(self.args[n]) for n in self.case.differentiable}

    @cached_property
    def second_slopes(self):
        def along_tangents(position, offset):
            def at(t):
                return self._expected(
                    {n: t * v + (offset if n == position else 0) for n, v in self.tangents.items()}, 2
                )

            return (at(SECOND_STEP) - at(-SECOND_STEP)) / (2 * SECOND_STEP)

        return self._slopes(along_tangents, SECOND_STEP)

    def first_order(self):
        self._compare(ts.grad(self._ours)(self.primals, 1), self.first_slopes, 3e-4)

    def second_order(self):
        """A product of the Hessian and a vector. The results are squared, so that linear ops have one too."""

        def along_tangents(primals):
            return sum(map(_dot, ts.grad(self._ours)(primals, 2), self.tangents.values()))

        self._compare(ts.grad(along_tangents)(self.primals), self.second_slopes, 2e-3)

    def _compare(self, gradients, slopes, tolerance):
        ts.compute(gradients)
        tolerance = 2e-2 if any(a.dtype == np.float16 for a in (*self.case.args, *self.case.expected())) else tolerance
        for n, x, g, expected in zip(self.case.differentiable, self.primals, gradients, slopes, strict=True):
            assert (g.shape, g.dtype) == (x.shape, ts.asarray(x).dtype)
            g = np.asarray(g).astype(np.complex128)
            floor = 0.1 * max([1.0, *(abs(slope) for _, _, slope in expected[1:])])
            for name, direction, want in expected:
                got, size = np.sum(g * direction).real, np.linalg.norm(g * direction)
                allowed = tolerance * (max(abs(want), size) + floor)
                assert abs(got - want) <= allowed < np.inf, f"argument {n}, {name}: {got:.6g} instead of {want:.6g}"


def _dot(a, b):
    total = ts.sum(a * b)
    return ts.real(total) if total.dtype.kind == "c" else total


CHECKS = [
    pytest.param(GradientCheck(case), id=f"{family}-{case.name}")
    for family in families()
    for case in family_cases(family)
    if case.differentiable
]
