"""Every op case under `vmap`, and with its sizes known only at run time, with its gradient."""

import pytest
from case_check import cases_of, check_transformed, in_a_batch, with_lengths
from support import sample

from twinshade.testing.cases import families


@pytest.mark.parametrize("transform", [in_a_batch, with_lengths])
@pytest.mark.parametrize("case", sample(case for case in cases_of(families()) if case.values[0].args))
def test_case(backend, case, transform):
    check_transformed(case, transform)
