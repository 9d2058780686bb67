"""NumPy's names for what the Array API calls something else, and those of its own that need no change."""

from numpy import (
    bool_,
    complexfloating,
    dtype,
    errstate,
    floating,
    inexact,
    integer,
    intp,
    issubdtype,
    number,
    printoptions,
    set_printoptions,
    signedinteger,
    unsignedinteger,
)

from twinshade.core import arrays
from twinshade.functions import arithmetic, bounding, complexes, inspection, logic, statistics, transcendental
from twinshade.linalg import products

__all__ = [
    "absolute",
    "amax",
    "amin",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "around",
    "asanyarray",
    "ascontiguousarray",
    "bitwise_not",
    "bool_",
    "complexfloating",
    "conjugate",
    "copy",
    "cross",
    "degrees",
    "dtype",
    "errstate",
    "fabs",
    "floating",
    "inexact",
    "integer",
    "intp",
    "invert",
    "issubdtype",
    "left_shift",
    "mod",
    "ndarray",
    "number",
    "power",
    "printoptions",
    "promote_types",
    "radians",
    "right_shift",
    "rint",
    "set_printoptions",
    "signedinteger",
    "true_divide",
    "unsignedinteger",
]

ndarray = arrays.Array
asanyarray = ascontiguousarray = arrays.asarray
conjugate = complexes.conj
absolute = fabs = arithmetic.abs
true_divide = arithmetic.divide
copy = arithmetic.positive
power = arithmetic.pow
mod = arithmetic.remainder
around = rint = bounding.round
promote_types = inspection.result_type
bitwise_not = invert = logic.bitwise_invert
left_shift = logic.bitwise_left_shift
right_shift = logic.bitwise_right_shift
cross = products.cross
amax = statistics.max
amin = statistics.min
arccos = transcendental.acos
arccosh = transcendental.acosh
arcsin = transcendental.asin
arcsinh = transcendental.asinh
arctan = transcendental.atan
arctan2 = transcendental.atan2
arctanh = transcendental.atanh
radians = transcendental.deg2rad
degrees = transcendental.rad2deg
