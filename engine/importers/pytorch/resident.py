"""What the device holds for PyTorch's tensors, for as long as their storage lives.

A weight is known by its storage, and is current while its stamp is unchanged. An activation that a backward pass
needs travels through autograd as a tensor with no data, which raises if anything tries to read it.
"""

import ctypes
from collections.abc import Hashable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch

from twinshade.core.arrays import Array
from twinshade.importers.pytorch.reading import snapshot
from twinshade.importers.pytorch.steps import stay_bfloat16
from twinshade.importers.values import Value, Weight

_STATISTICS = 2**13  # elements; no batch norm has more channels


class _Held(NamedTuple):
    stamp: Hashable
    value: Value
    weight: Weight | None = None  # while this lives, all graphs share one upload


_held: WeakKeyDictionary[torch.UntypedStorage, dict[Hashable, _Held]] = WeakKeyDictionary()
_saved: WeakKeyDictionary[torch.UntypedStorage, Array] = WeakKeyDictionary()


def _unversioned(tensor: torch.Tensor) -> Any:
    """Its memory, if it may be a batch norm's statistics, which change with no new version. Otherwise no bytes."""
    is_vector = tensor.ndim == 1 and tensor.numel() <= _STATISTICS and tensor.is_cpu and tensor.is_contiguous()
    if not is_vector or isinstance(tensor, torch.nn.Parameter):
        return b""
    return (ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr())


def _stamp(tensor: torch.Tensor) -> Hashable:
    return tensor.data_ptr(), tensor._version, bytes(_unversioned(tensor))


class Watch:
    """Some tensors as they are now. Every call checks them, so while none has changed there is no loop in Python."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        self._stamps, self._memory = list(map(_stamp, tensors)), list(filter(len, map(_unversioned, tensors)))
        self._counts, self._content = _counts(tensors), b"".join(self._memory)

    def changed(self, tensors: Sequence[torch.Tensor]) -> list[int]:
        """Their positions. The memory is read only once the addresses show that it is still the tensors'."""
        if _counts(tensors) == self._counts and b"".join(self._memory) == self._content:
            return []
        return [n for n, (tensor, old) in enumerate(zip(tensors, self._stamps, strict=True)) if _stamp(tensor) != old]


def _counts(tensors: Sequence[torch.Tensor]) -> list[int]:
    return [*map(torch.Tensor.data_ptr, tensors), *map(attrgetter("_version"), tensors)]


def _view(tensor: torch.Tensor) -> Hashable:
    return tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def value_of(tensor: torch.Tensor) -> Value:
    """A weight's current value, which is copied only if it has changed."""
    views, now = _held.setdefault(tensor.untyped_storage(), {}), _stamp(tensor)
    held = views.get(view := _view(tensor))
    if held is None or held.stamp != now:
        host = stay_bfloat16(snapshot(tensor)) if tensor.dtype is torch.bfloat16 else snapshot(tensor)
        held = views[view] = _Held(now, host, Weight.of(host))
    return held.value


def note_written(tensor: torch.Tensor, value: Array) -> None:
    """Say that the tensor has just been set to what the device has."""
    _held.setdefault(tensor.untyped_storage(), {})[_view(tensor)] = _Held(_stamp(tensor), value)


def stand_in(value: Array, dtype: torch.dtype) -> torch.Tensor:
    tensor = torch.empty(value.shape, dtype=dtype, device="meta")
    _saved[tensor.untyped_storage()] = value
    return tensor


def saved(tensor: torch.Tensor) -> Array:
    return _saved[tensor.untyped_storage()]


def count_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    """A fused optimiser changes its parameters without counting a version, as does one that writes through `.data`."""
    if not torch.compiler.is_dynamo_compiling():
        trained = (p for group in optimizer.param_groups for p in group["params"] if p.grad is not None)
        torch.autograd.graph.increment_version([p for p in trained if _is_held(p)])


def _is_held(tensor: torch.Tensor) -> bool:
    return torch._C._has_storage(tensor) and tensor.untyped_storage() in _held
