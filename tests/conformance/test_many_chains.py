"""Many random chains of ops on each backend."""

import pytest
from chains import check_chain
from support import sample


@pytest.mark.parametrize("seed", sample(range(1000, 2000)))
def test_chain(backend, seed):
    check_chain(seed)
