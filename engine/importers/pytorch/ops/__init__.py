"""The lowerings, by family."""

from twinshade.importers.pytorch.ops import (  # noqa: F401
    attention,
    control,
    creation,
    elementwise,
    indexing,
    layers,
    linalg,
    movement,
    random,
    recurrent,
    reductions,
    resampling,
    signals,
    special,
    windows,
)
