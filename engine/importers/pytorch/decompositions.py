"""Which of PyTorch's own decompositions to apply: those of the ops that we do not lower."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._decomp import get_decompositions

from twinshade.importers.pytorch import ops  # noqa: F401  (importing registers the lowerings)
from twinshade.importers.pytorch.listing import packet_of
from twinshade.importers.pytorch.lowering import LOWERINGS, registered_for

Table = dict[Any, Callable[..., Any]]

# Beyond those that PyTorch applies to reach its core ops.
_MORE = """
    _addmm_activation _batch_norm_no_update _batch_norm_with_update_functional _fused_dropout
    addmv alpha_dropout batch_norm_backward dist narrow_copy permute_copy unbind_copy view_copy
    rrelu_with_noise_backward
"""


def is_composite(op: Any) -> bool:
    """Whether PyTorch defines it only by other ops."""
    return bool(op._can_decompose()) and not op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CPU)


def _is_ours(op: Any) -> bool:
    name = str(op)
    return name in LOWERINGS or (packet_of(name) in LOWERINGS and not is_composite(op))


@cache
def _offered() -> Table:
    more = get_decompositions([getattr(torch.ops.aten, name) for name in _MORE.split()])
    return torch.export.default_decompositions().materialize() | dict(more)


def decompositions(for_export: bool) -> Table:
    """Under `torch.compile`, autograd has already taken the composite ops apart."""
    table = {op: rule for op, rule in _offered().items() if not _is_ours(op) and (for_export or not is_composite(op))}
    return {op: rule for op, rule in table.items() if not registered_for(str(op))}
