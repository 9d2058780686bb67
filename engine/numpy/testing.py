"""`numpy.testing`. Its comparisons know only NumPy's own arrays and scalars, so ours are read first."""

from typing import Any

import numpy as np

from twinshade.numpy.hosted import host_step

_COMPARISONS = ("equal", "allclose", "less", "ulp", "compare")


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    own = getattr(np.testing, name)
    return host_step(own) if name.startswith("assert_") and name.endswith(_COMPARISONS) else own
