"""An op case, through the parity harness and against its NumPy reference."""

import pytest

from twinshade.testing.cases import family_cases

# These take a software driver minutes to compile, so conformance runs them on the GPU backends.
SLOW_FAMILIES = ("fourier", "linalg", "shorthands")


def cases_of(families):
    return [pytest.param(case, id=f"{family}-{case.name}") for family in families for case in family_cases(family)]


def check_case(case, backends=None):
    report, differences = case.run(backends)
    assert report.ok, str(report)
    for backend, found in differences.items():
        assert all(difference.ok for difference in found), f"{backend}: {', '.join(map(str, found))}"
