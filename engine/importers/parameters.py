"""Which of a model's weights training may change.

ONNX and TensorFlow store a trained array, a running statistic and a resize's scales alike, so their readers tell.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from twinshade.importers.runner import Step
from twinshade.shared.dtypes import HostArray

_STATISTICS = {  # the inputs that are measured rather than trained, by the kind of node
    "BatchNormalization": slice(3, 5),
    **dict.fromkeys(("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"), slice(3, 5)),
}
_SETTINGS = {  # and those that say how a node works
    **dict.fromkeys(("Resize", "Upsample", "OneHot", "Pad", "Clip", "Dropout"), slice(1, None)),
    **dict.fromkeys(("NonMaxSuppression", "QuantizeLinear"), slice(1, None)),
    "Range": slice(None),
}


class Replaceable(NamedTuple):
    """A weight by its name in the program. It is a parameter if it is trained, and otherwise a buffer."""

    value: str
    is_trained: bool


def replaceable(stored: Mapping[str, HostArray], steps: Iterable[Step]) -> dict[str, Replaceable]:
    """The arrays of floats among a graph's stored weights, other than scalars and settings."""
    statistics: set[str] = set()
    settings: set[str] = set()
    for step in steps:
        statistics.update(step.inputs[_STATISTICS.get(step.kind, slice(0))])
        settings.update(step.inputs[_SETTINGS.get(step.kind, slice(0))])
    return {
        name: Replaceable(name, name not in statistics)
        for name, host in stored.items()
        if host.dtype.kind == "f" and host.ndim and host.size and name not in settings
    }
