"""The NumPy-style namespace, by family. Each function checks its arguments and applies ops.

Every family lists its public names in its own `__all__`.
"""

import sys
from typing import TYPE_CHECKING

from . import indexing as indexing  # has no public name; `Array` forwards to it
from .aliases import *
from .arithmetic import *
from .bounding import *
from .brackets import *
from .comparisons import *
from .complexes import *
from .creation import *
from .diagonals import *
from .gathering import *
from .histograms import *
from .inspection import *
from .joining import *
from .logic import *
from .missing_values import *
from .padding import *
from .polynomials import *
from .positions import *
from .products import *
from .promotion import *
from .rearranging import *
from .samples import *
from .scans import *
from .scattering import *
from .sets import *
from .shaping import *
from .sorting import *
from .splicing import *
from .statistics import *
from .subscripts import *
from .summaries import *
from .tapers import *
from .transcendental import *

if not TYPE_CHECKING:  # a type checker follows the stars instead
    _families = [module for name, module in list(sys.modules.items()) if name.startswith(f"{__name__}.")]
    __all__ = sorted(name for family in _families for name in getattr(family, "__all__", ()))
