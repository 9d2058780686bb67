"""Tracing a module with `torch.export`, so that its graph keeps what that would lose."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from twinshade.core.arrays import Array
from twinshade.importers.pytorch.listing import RECURRENT, STAND_INS
from twinshade.shared.errors import ArgumentError


def _recurrent_results(x: torch.Tensor, state: Any, *options: Any) -> tuple[torch.Tensor, ...]:
    states, both_ways = [state] if torch.is_tensor(state) else state, options[-2]
    return x.new_empty((*x.shape[:2], states[0].shape[2] * (1 + both_ways))), *(s.new_empty(s.shape) for s in states)


def _stand_in(name: str) -> Any:
    """PyTorch finds the shapes of a recurrent layer by unrolling it, which is slow and fixes the number of steps."""
    schema = str(getattr(torch.ops.aten, name).input._schema)
    torch.library.define(f"{STAND_INS}::{name}.input", schema[schema.index("(") :])
    torch.library.register_fake(f"{STAND_INS}::{name}.input", _recurrent_results)
    return getattr(getattr(torch.ops, STAND_INS), name).input


_WHOLE = {getattr(torch, name): _stand_in(name) for name in RECURRENT}
_DATA = inspect.getattr_static(torch.Tensor, "data").__get__


class _Watching(TorchFunctionMode):
    """Around a module's `forward`. What is computed with gradients off is detached, since a graph has no such mode."""

    def __init__(self, is_inference: bool) -> None:
        super().__init__()
        self._is_inference = is_inference  # of the whole trace; a block in that mode then looks like a Function
        self.has_own_backward = False

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_dynamo_compiling():  # the body of a branch or a loop
            return func(*args, **kwargs)
        if func == _DATA:  # which a trace would take for a constant
            return args[0].detach()
        if func in _WHOLE and not kwargs and isinstance(args[3], bool):  # else the sequences are packed
            func = _WHOLE[func]
        if torch.is_grad_enabled():
            return func(*args, **kwargs)
        if torch._C._is_fwd_grad_enabled() or (torch.is_inference_mode_enabled() and not self._is_inference):
            return _without_gradient(func, args, kwargs)
        self.has_own_backward = True  # both kinds of gradient are off in an autograd.Function
        return func(*args, **kwargs)


def _without_gradient(func: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    name = getattr(func, "__name__", "")
    if "out" in kwargs or name == "__setitem__" or (name.endswith("_") and not name.endswith("__")):
        target = kwargs["out"] if "out" in kwargs else args[:1]
        args, kwargs = _detached((args, kwargs), target)
    return _detached(func(*args, **kwargs), (args, kwargs))


def _detached(nest: Any, spared: Any) -> Any:
    kept = set(map(id, pytree.tree_leaves(spared)))

    def is_cut(x: Any) -> bool:
        return torch.is_tensor(x) and id(x) not in kept and (x.is_floating_point() or x.is_complex())

    if not any(map(is_cut, pytree.tree_leaves(nest))):
        return nest
    return pytree.tree_map(lambda x: x.detach() if is_cut(x) else x, nest)


def needs_inference_mode(parameters: Iterable[torch.Tensor]) -> bool:
    """PyTorch traces those that were made in that mode only while it is on."""
    return any(x.is_inference() for x in parameters if not torch.nn.parameter.is_lazy(x))


def traced(
    module: Any, example_inputs: Any, kwargs: Any, dynamic_shapes: Any
) -> tuple[torch.export.ExportedProgram, bool]:
    """A module's program, and whether it calls a `torch.autograd.Function`, of which that holds only the `forward`."""
    if isinstance(module, torch.jit.ScriptModule):
        raise ArgumentError("from_torch: torch.export cannot trace TorchScript; give the module that it was made from")
    is_inference = needs_inference_mode(module.parameters())
    watching = _Watching(is_inference)
    with (
        torch.inference_mode(is_inference),
        torch.enable_grad(),
        torch.autograd.forward_ad._set_fwd_grad_enabled(True),
        warnings.catch_warnings(),
        ExitStack() as entered,
        module.register_forward_pre_hook(partial(_enter, entered, watching), prepend=True),
        module.register_forward_hook(partial(_leave, entered), always_call=True),
    ):
        warnings.filterwarnings("ignore", r"The tensor attributes self\S*\._flat_weights")  # PyTorch's own RNNs do that
        args, kwargs = _example(module, example_inputs, kwargs)
        program = torch.export.export(
            module, args, kwargs, dynamic_shapes=dynamic_shapes, prefer_deferred_runtime_asserts_over_guards=True
        )
    return program, watching.has_own_backward


def _enter(entered: ExitStack, watching: _Watching, *_: Any) -> None:
    entered.enter_context(watching)


def _leave(entered: ExitStack, module: Any, args: Any, output: Any) -> Any:
    entered.close()
    return _opened(output)


def _example(module: torch.nn.Module, given: Any, kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments by position and by name. The latter are put in `forward`'s order, which a call by position has."""
    if given is None and kwargs is None:
        raise ArgumentError("from_torch: a module needs example inputs: a tensor, a tuple of arguments or a dict")
    if not isinstance(kwargs, Mapping | None):
        raise ArgumentError(f"from_torch: kwargs must be a dict, not {type(kwargs).__name__}; put arguments in a tuple")
    named = {**(given if isinstance(given, Mapping) else {}), **(kwargs or {})}
    args = () if given is None or isinstance(given, Mapping) else given if type(given) in (tuple, list) else [given]
    signature = inspect.signature(module.forward)
    try:
        signature.bind(*args, **named)
    except TypeError as error:
        hint = "; to pass a dict as one argument, put it in a tuple" * isinstance(given, Mapping)
        raise ArgumentError(
            f"from_torch: the example does not fit {type(module).__name__}.forward"
            f"({', '.join(signature.parameters)}): {error}{hint}"
        ) from None
    named = {name: named[name] for name in signature.parameters if name in named} | named
    return pytree.tree_map(_as_example, (tuple(args), named))


def _as_example(x: Any) -> Any:
    """Each tensor is a new one, since PyTorch takes one that is given twice for a single input."""
    if isinstance(x, np.ndarray | Array):
        return torch.from_numpy(np.array(x))
    return x.detach().clone() if isinstance(x, torch.Tensor) else x


def _opened(output: Any) -> Any:
    """An object that PyTorch cannot look into, such as a cache of keys, becomes a dict of its tensors."""
    if isinstance(output, Mapping):
        return {key: _opened(item) for key, item in output.items()}
    if isinstance(output, list | tuple):
        return (list if isinstance(output, list) else tuple)(map(_opened, output))
    if isinstance(output, torch.Tensor) or not hasattr(output, "__dict__") or callable(output):
        return output
    parts = {key: _opened(item) for key, item in vars(output).items() if not key.startswith("_")}
    return {key: x for key, x in parts.items() if any(isinstance(leaf, torch.Tensor) for leaf in pytree.tree_leaves(x))}
