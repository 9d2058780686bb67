"""Linear algebra on stacks of real or complex matrices: the Array API's `linalg` extension, and more of NumPy's."""

from twinshade.functions.products import matmul, tensordot, vecdot
from twinshade.functions.shaping import matrix_transpose

from .elimination import det, inv, matrix_power, slogdet, solve
from .norms import cond, matrix_norm, norm, vector_norm
from .products import cross, diagonal, outer, trace
from .spectral import eigh, eigvalsh, lstsq, matrix_rank, pinv, svd, svdvals
from .triangular import cholesky, qr

__all__ = [
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eigh",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
