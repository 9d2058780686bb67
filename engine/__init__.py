"""NumPy-style arrays and real models on any GPU, through WebGPU and WebGL2.

The public names are those in `__all__`, here and in the namespaces that it lists. All else is internal.
"""

from twinshade.core.handles import Array  # first, since all the rest builds on it

# isort: split
from twinshade import (
    distributed,
    fft,
    former_paths,
    functions,
    image,
    interop,
    lang,
    linalg,
    nn,
    optim,
    random,
    testing,
    tfjs,
)
from twinshade.checkpoints import load_parameters, save_parameters
from twinshade.core.arrays import array, asarray, compute
from twinshade.core.gradients import GradientError
from twinshade.core.lost_writes import LostWriteWarning
from twinshade.exporting import export
from twinshade.functions import *
from twinshade.functions.inspection import __array_api_version__ as __array_api_version__
from twinshade.functions.inspection import __array_namespace_info__ as __array_namespace_info__
from twinshade.functions.packing import packed, quantize, upload
from twinshade.importers import Model, TensorInfo, from_torch, load, read_picture, refresh_torch, register_op
from twinshade.runtime.choice import SoftwareDeviceWarning, current_device, devices, set_backend, use_backend
from twinshade.runtime.housekeeping import clear_caches, memory
from twinshade.runtime.profiling import profile
from twinshade.runtime.settings import configure
from twinshade.shared import errors
from twinshade.shared.errors import *
from twinshade.testing.harness import parity
from twinshade.transforms.autodiff import custom_vjp, grad, stop_gradient, value_and_grad, vjp
from twinshade.transforms.control import cond, fori_loop, scan, while_loop
from twinshade.transforms.custom_ops import op
from twinshade.transforms.derivatives import hessian, jacobian, jvp, remat
from twinshade.transforms.mapping import tree_map, vmap
from twinshade.transforms.replay import explain, jit
from twinshade.transforms.tuning import tune

# isort: split
from twinshade import text  # last, since it is written with all of the above

__version__ = "0.2.0"

__all__ = ["Array", "array", "asarray", "compute"]
__all__ += functions.__all__  # type: ignore[attr-defined]  # NumPy's names
__all__ += ["fft", "image", "linalg", "nn", "optim", "random"]  # the other libraries
__all__ += ["jit", "tree_map", "vmap"]  # transforms
__all__ += ["custom_vjp", "grad", "hessian", "jacobian", "jvp", "remat", "stop_gradient", "value_and_grad", "vjp"]
__all__ += ["cond", "fori_loop", "scan", "while_loop"]  # control flow
__all__ += ["packed", "quantize", "upload"]  # weights
__all__ += ["lang", "op"]  # users' own ops
__all__ += ["Model", "TensorInfo", "load", "read_picture", "register_op", "text", "tfjs"]  # models
__all__ += ["from_torch", "refresh_torch"]  # PyTorch's models
__all__ += ["export", "load_parameters", "save_parameters"]  # files
__all__ += ["current_device", "devices", "distributed", "interop", "set_backend", "use_backend"]  # devices
__all__ += ["clear_caches", "configure", "explain", "memory", "parity", "profile", "testing", "tune"]  # tools
__all__ += ["GradientError", "LostWriteWarning", "SoftwareDeviceWarning"]
__all__ += errors.__all__

former_paths.install()
