"""The lowerings, by family."""

from twinshade.importers.onnx.ops import (  # noqa: F401
    attention,
    control,
    creation,
    detection,
    elementwise,
    fused,
    indexing,
    layers,
    movement,
    quantisation,
    recurrent,
    reductions,
    resampling,
    signals,
    windows,
)
