"""NumPy's names for what the Array API calls something else, and those of its own that need no change."""

from numpy import (
    bool,
    bool_,
    complex64,
    complex128,
    complexfloating,
    dtype,
    errstate,
    float16,
    float32,
    float64,
    floating,
    inexact,
    int8,
    int16,
    int32,
    int64,
    integer,
    intp,
    issubdtype,
    number,
    printoptions,
    set_printoptions,
    signedinteger,
    uint8,
    uint16,
    uint32,
    uint64,
    unsignedinteger,
)

from twinshade.core import arrays
from twinshade.functions import arithmetic, bounding, complexes, inspection, logic, statistics, transcendental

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
    "bool",
    "bool_",
    "complex64",
    "complex128",
    "complexfloating",
    "conjugate",
    "copy",
    "degrees",
    "dtype",
    "errstate",
    "fabs",
    "float16",
    "float32",
    "float64",
    "floating",
    "inexact",
    "int8",
    "int16",
    "int32",
    "int64",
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
    "uint8",
    "uint16",
    "uint32",
    "uint64",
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
