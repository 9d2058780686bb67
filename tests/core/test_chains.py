"""A few random chains of ops on each backend. Conformance runs many more."""

import pytest
from chains import check_chain
from stateful_chains import check_transformed, check_writes


@pytest.mark.parametrize("seed", range(24))
def test_chain(backend, seed):
    check_chain(seed)


@pytest.mark.parametrize("seed", range(2))
def test_writes(backend, seed):
    check_writes(seed)


@pytest.mark.parametrize("seed", (0, 1, 2, 4, 5, 6, 7))
def test_transformed(backend, seed):
    check_transformed(seed)
