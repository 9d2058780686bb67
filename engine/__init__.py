"""NumPy-style arrays and real models on any GPU, through WebGPU and WebGL2.

The public names are those in `__all__`, here and in the namespaces that it lists. All else is internal.
"""

from twinshade.arrays import Array, asarray, compute

# isort: split
from numpy import (
    bool,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)

from twinshade import image, nn, testing
from twinshade.autodiff import custom_vjp, grad, stop_gradient, value_and_grad, vjp
from twinshade.choice import SoftwareDeviceWarning, current_device, devices, set_backend, use_backend
from twinshade.functions.elementwise import add, divide, exp, maximum, multiply, negative, sqrt, subtract
from twinshade.functions.products import matmul
from twinshade.functions.promotion import astype
from twinshade.gradients import GradientError
from twinshade.housekeeping import clear_caches, memory
from twinshade.importers import Model, TensorInfo, load, register_op
from twinshade.profiling import profile
from twinshade.replay import explain, jit
from twinshade.settings import configure
from twinshade.shared.errors import (
    ArgumentError,
    AxisError,
    BackendError,
    CompileError,
    DeviceLostError,
    DTypeError,
    IndexingError,
    InputError,
    LimitError,
    MissingPackageError,
    ModelError,
    ModelNotFoundError,
    OutOfMemoryError,
    RangeError,
    ShapeError,
    TraceError,
    TwinshadeError,
    UnknownBackendError,
    UnsupportedModelError,
)
from twinshade.testing.harness import parity

__version__ = "0.1.0"
__all__ = [
    "ArgumentError",
    "Array",
    "AxisError",
    "BackendError",
    "CompileError",
    "DTypeError",
    "DeviceLostError",
    "GradientError",
    "IndexingError",
    "InputError",
    "LimitError",
    "MissingPackageError",
    "Model",
    "ModelError",
    "ModelNotFoundError",
    "OutOfMemoryError",
    "RangeError",
    "ShapeError",
    "SoftwareDeviceWarning",
    "TensorInfo",
    "TraceError",
    "TwinshadeError",
    "UnknownBackendError",
    "UnsupportedModelError",
    "add",
    "asarray",
    "astype",
    "bool",
    "clear_caches",
    "complex64",
    "complex128",
    "compute",
    "configure",
    "current_device",
    "custom_vjp",
    "devices",
    "divide",
    "exp",
    "explain",
    "float16",
    "float32",
    "float64",
    "grad",
    "image",
    "int8",
    "int16",
    "int32",
    "int64",
    "jit",
    "load",
    "matmul",
    "maximum",
    "memory",
    "multiply",
    "negative",
    "nn",
    "parity",
    "profile",
    "register_op",
    "set_backend",
    "sqrt",
    "stop_gradient",
    "subtract",
    "testing",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "use_backend",
    "value_and_grad",
    "vjp",
]
