"""Models from other tools' files, run through the public functions."""

from twinshade.importers.registry import register_op

__all__ = ["register_op"]
