"""The op cases that `make test` runs on cpu alone, on every backend."""

import pytest
from case_check import SLOW_FAMILIES, cases_of, check_case
from support import sample


@pytest.mark.parametrize("case", sample(cases_of(SLOW_FAMILIES)))
def test_case(case):
    check_case(case)
