"""Models from other tools' files, run through the public functions."""

from twinshade.importers.model import Model, load
from twinshade.importers.pictures import read_picture
from twinshade.importers.program import TensorInfo
from twinshade.importers.pytorch.model import from_torch, refresh_torch
from twinshade.importers.registry import register_op

__all__ = ["Model", "TensorInfo", "from_torch", "load", "read_picture", "refresh_torch", "register_op"]
