"""`import twinshade.numpy as np` gives NumPy's answer, or raises.

Every name is documented by NumPy's of the same spelling. Each module lists its own in `__all__`. Many
functions first call NumPy's on a tiny stand-in, which checks their arguments as NumPy would.
"""

from typing import TYPE_CHECKING, Any

import numpy as _numpy

from twinshade.functions.inspection import __array_api_version__ as __array_api_version__

from .arrays import *  # first, since all the rest builds on it

# isort: split
from . import (
    arrays,
    calculus,
    creation,
    fft,
    functional,
    hosted,
    indexing,
    inspection,
    joining,
    lib,
    linalg,
    products,
    random,
    reductions,
    remembering,
    selection,
    sorting,
    statistics,
    ufuncs,
    values,
    views,
)
from . import operands as operands
from . import testing as testing
from .calculus import *
from .creation import *
from .elements import UFUNCS as _UFUNCS
from .functional import *
from .hosted import *
from .indexing import *
from .inspection import *
from .inspection import __array_namespace_info__ as __array_namespace_info__
from .joining import *
from .naming import name_functions as _name_functions
from .products import *
from .reductions import *
from .selection import *
from .sorting import *
from .statistics import *
from .ufuncs import *
from .values import *
from .views import *

# NumPy's own, since they touch no array's elements.
_BORROWED = """
bool bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128
byte short intc int_ intp long longlong ubyte ushort uintc uint uintp ulong ulonglong half single double csingle cdouble
generic number integer signedinteger unsignedinteger inexact floating complexfloating
dtype isdtype issubdtype promote_types typecodes broadcast_shapes
e euler_gamma inf nan newaxis pi True_ False_ little_endian s_ index_exp ndindex iterable
geterr get_printoptions set_printoptions printoptions
base_repr binary_repr format_float_positional format_float_scientific
"""
_REFUSED = {
    "strings": "str_ bytes_ character char strings",
    "dates": "datetime64 timedelta64 datetime_as_string datetime_data busday_count busday_offset is_busday isnat",
    "records": "void record recarray rec",
    "masked arrays": "ma",
    "objects": "object_ frompyfunc",
    "numbers of over 64 bits": "longdouble clongdouble float128 complex256",
    "matrix objects": "matrix asmatrix bmat",
}

_TABLES = {name: getattr(_numpy, name) for name in _BORROWED.split()} | _UFUNCS | hosted.STEPS
globals().update(_TABLES)
globals().update({name: hosted.handing_over(name, globals()[name]) for name in hosted.BY_METHOD.split()})
globals().update({name: remembering.remembering(name, globals()[name]) for name in remembering.OPERANDS})
__version__ = _numpy.__version__

__all__ = ["fft", "lib", "linalg", "random"]
if not TYPE_CHECKING:
    _FAMILIES = arrays, calculus, creation, functional, hosted, indexing, inspection, joining, products, reductions
    _FAMILIES += selection, sorting, statistics, ufuncs, values, views
    __all__ += sorted([*_TABLES, *(name for family in _FAMILIES for name in family.__all__)])
    _name_functions(globals())


def __getattr__(name: str) -> Any:
    if name in ("dtypes", "exceptions", "typing"):
        return getattr(_numpy, name)
    for kind, names in _REFUSED.items():
        if name in names.split():
            raise AttributeError(f"twinshade.numpy has no {name}: {kind} are not supported; use NumPy for them")
    raise AttributeError(f"twinshade.numpy has no {name}; if NumPy has, call that on numpy.asarray(x)")
