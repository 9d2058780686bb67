"""The part of `numpy.lib` that makes views."""

from . import stride_tricks

__all__ = ["stride_tricks"]
