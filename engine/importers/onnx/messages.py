"""ONNX's protobuf messages, without the rest of the onnx package.

Importing the package takes longer than loading and compiling most models. Its generated module of messages stands
alone, so that is loaded by itself, and the package is imported only for a model that needs a schema's body.
"""

import importlib.util
import sys
from importlib.machinery import PathFinder
from types import ModuleType
from typing import TYPE_CHECKING

from twinshade.importers.files import optional_import


def package() -> ModuleType:
    return optional_import("onnx", "onnx", "loading an ONNX model")


def _generated_module() -> ModuleType:
    found = None if "onnx" in sys.modules else importlib.util.find_spec("onnx")
    spec = found and PathFinder.find_spec("onnx.onnx_ml_pb2", found.submodule_search_locations)
    if not spec or not spec.loader:
        return package()
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    import onnx as proto
else:
    proto = _generated_module()
