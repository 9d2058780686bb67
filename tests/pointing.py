"""A pytest plugin that points NumPy's own test modules at `twinshade.numpy`, and reports what passes.

A module is imported under NumPy, so that its tables of cases can hold any dtype. Then its names are rebound.
"""

import re
from collections import Counter, defaultdict
from types import ModuleType

import numpy as np
import pytest

import twinshade.numpy as tn
from twinshade.core.handles import births
from twinshade.numpy.hosted import host_step

_PAIRS = (np, tn), (np.linalg, tn.linalg), (np.fft, tn.fft), (np.random, tn.random)
_OTHER_DTYPES = re.compile(r"(strings|dates|records|masked arrays|objects|64 bits|dtype \S+) (are|is) not supported")
_counts = defaultdict(Counter)


def _absent(name):
    return lambda *_, **__: getattr(tn, name)


def _ours(name, value):
    if name.startswith("assert_") and name.endswith(("equal", "allclose", "less", "ulp", "compare")):
        return host_step(value)  # some modules define their own
    for theirs, ours in _PAIRS:
        if value is theirs:
            return ours
        if getattr(theirs, name, None) is value and name in theirs.__all__ and not isinstance(value, ModuleType):
            return getattr(ours, name, _absent(name) if callable(value) else value)
    return value


def pytest_collection_finish(session):
    for module in {item.module for item in session.items}:
        vars(module).update({name: _ours(name, x) for name, x in vars(module).items() if not name.startswith("__")})


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    counts, first = _counts[item.path.stem], next(births)
    try:
        result = yield
    except (Exception, pytest.fail.Exception) as error:
        is_expected = any(all(x.args) and x.kwargs.get("condition", True) for x in item.iter_markers("xfail"))
        counts["other dtypes" if _OTHER_DTYPES.search(str(error)) else "expected" if is_expected else "failed"] += 1
        raise
    counts["passed" if next(births) > first + 1 else "never reached us"] += 1
    return result


def pytest_terminal_summary(terminalreporter):
    for name, counts in {**_counts, "all": sum(_counts.values(), Counter())}.items():
        share = counts["passed"] / max(counts["passed"] + counts["failed"], 1)
        terminalreporter.write_line(f"{name}: {share:.1%} pass, {dict(sorted(counts.items()))}")
