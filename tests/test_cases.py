"""Every op case, through the parity harness and against its NumPy reference."""

import pytest

from twinshade.testing.cases import families, family_cases

CASES = [pytest.param(case, id=f"{family}-{case.name}") for family in families() for case in family_cases(family)]


@pytest.mark.parametrize("case", CASES)
def test_case(case):
    report, differences = case.run()
    assert report.ok, str(report)
    for backend, found in differences.items():
        assert all(difference.ok for difference in found), f"{backend}: {', '.join(map(str, found))}"
