"""64-bit numbers under hardware's schedules, in long loops and long chains, and through a second compiler."""

import math
import shutil
import subprocess

import numpy as np
import pytest
from support import offered, pretending, sample
from wide_numbers import check_widened, wide

import twinshade as ts
from twinshade.backends.webgl.glsl import VERSION
from twinshade.testing.cases import Case
from twinshade.testing.forms import form_cases, under_each_schedule


@pytest.mark.parametrize("manner", ["webgl", "webgpu in pairs", "webgpu natively"])
@pytest.mark.parametrize("case", sample(x for x in form_cases() if x.name != "float64"), ids=lambda case: case.name)
def test_each_schedule_of_hardware(case, manner):
    with pretending(manner.split()[0], **({"wide": offered("wide")} if "natively" in manner else {})):
        outcomes = under_each_schedule(Case(case.name, lambda: check_widened(case) or True, lambda: True))
    assert outcomes and not [outcome for outcome in outcomes if outcome.problem]


def test_long_loops_keep_within_mesas_budget(way, rng):
    a, b = rng.random((2, 70_001)), rng.random((70_001, 3))
    np.testing.assert_allclose(wide(a) @ wide(b), a @ b, rtol=1e-12)
    np.testing.assert_allclose(ts.cumsum(wide(a), axis=1), a.cumsum(1), rtol=1e-12)
    np.testing.assert_allclose(ts.sum(ts.erf(wide(a))), np.vectorize(math.erf)(a).sum(), rtol=1e-12)


def test_a_long_chain_is_cut_into_programs_that_compile(way, rng):
    def chain(x):
        y = x
        for n in range(100):
            y = y * x + 0.1 * n
        return y

    x = rng.random(99)
    np.testing.assert_allclose(chain(wide(x)), chain(x), rtol=1e-13)
    launches = ts.explain(chain, wide(x), backend="webgl").launches
    assert max(launch.source.count("f64_mul(") for launch in launches) < 50


def _routines(x, n):
    names = "exp exp2 expm1 log log2 log10 log1p sin cos sinh cosh tanh sqrt floor ceil round erf sort cumsum"
    floats = [getattr(ts, name)(x) for name in names.split()] + [x**x, ts.atan2(x, x), x % x, x / x, x @ x, x.min()]
    return floats, n // n, n << n, n >> n, n**n, n.astype(x.dtype), x.astype(n.dtype), x.astype(ts.float16), x.argmax()


@pytest.mark.skipif(not shutil.which("glslangValidator"), reason="needs glslangValidator, from glslang-tools")
def test_glslang_takes_every_routine(tmp_path):
    plan = ts.explain(_routines, wide(np.ones((9, 9))), wide(np.ones(9, np.int64)), backend="webgl")
    files = []
    for number, source in enumerate({launch.source for launch in plan.launches}):
        for header in (VERSION, "#version 330 core"):
            files.append(tmp_path / f"{number}-{header.split()[1]}.frag")
            files[-1].write_text(source.replace(VERSION, header, 1), encoding="utf-8")
    done = subprocess.run(["glslangValidator", *files], capture_output=True, text=True, check=False)
    assert files and done.returncode == 0, done.stdout
