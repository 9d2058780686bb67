"""The lowerings, by family."""

from twinshade.importers.onnx.ops import (  # noqa: F401
    activations,
    attention,
    casts,
    control,
    creation,
    detection,
    elementwise,
    fused,
    indexing,
    layers,
    movement,
    quantisation,
    random,
    recurrent,
    reductions,
    resampling,
    sequences,
    signals,
    windows,
)
