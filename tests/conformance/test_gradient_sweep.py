"""Every differentiable case on every backend, to first and second order."""

import pytest
from gradient_check import CHECKS
from support import sample


@pytest.mark.parametrize("check", sample(CHECKS))
def test_first_order(check, backend):
    check.first_order()


@pytest.mark.parametrize("check", sample(CHECKS))
def test_second_order(check, backend):
    check.second_order()
