"""Many random chains of ops on each backend."""

import pytest
from chains import check_chain
from stateful_chains import check_transformed, check_writes
from support import sample


@pytest.mark.parametrize("seed", sample(range(1000, 2000)))
def test_chain(backend, seed):
    check_chain(seed)


@pytest.mark.parametrize("seed", sample(range(1000, 1100)))
def test_writes(backend, seed):
    check_writes(seed)


@pytest.mark.parametrize("seed", sample(range(1000, 1400)))
def test_transformed(backend, seed):
    check_transformed(seed)
