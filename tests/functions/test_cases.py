"""Every op case."""

import pytest
from case_check import SLOW_FAMILIES, cases_of, check_case

from twinshade.testing.cases import families


@pytest.mark.parametrize("case", cases_of(family for family in families() if family not in SLOW_FAMILIES))
def test_case(case):
    check_case(case)


@pytest.mark.parametrize("case", cases_of(SLOW_FAMILIES))
def test_slow_case_on_cpu(case):
    check_case(case, ["cpu"])
