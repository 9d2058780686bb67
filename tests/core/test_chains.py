"""A few random chains of ops on each backend. Conformance runs many more."""

import pytest
from chains import check_chain


@pytest.mark.parametrize("seed", range(24))
def test_chain(backend, seed):
    check_chain(seed)
