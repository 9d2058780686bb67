"""Writing an FX graph of ATen ops down as a listing."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import fx

from twinshade.core.host import to_numpy
from twinshade.importers.program import TensorInfo
from twinshade.importers.pytorch.listing import CHECKS, RECURRENT, STAND_INS, Call, Listing, Made, Use, packet_of
from twinshade.importers.pytorch.lowering import numpy_dtype, refuse
from twinshade.shared.dtypes import HostArray

NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float)
_DTYPES = {"bool", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"}
_DTYPES |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_IGNORED = ("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "generator")  # keywords
# These need a random key only if they drop out, and then have a lowering of their own.
_MAY_DROP = [f"aten.{name}.input" for name in RECURRENT] + ["aten.scaled_dot_product_attention.default"]
_BY_STRIDES = ("as_strided", "as_strided_copy", "as_strided_scatter", "sym_stride", "sym_storage_offset", "resize")


def dtype_name(dtype: torch.dtype) -> str:
    name = str(dtype).removeprefix("torch.")
    if name not in _DTYPES:
        raise refuse(f"a tensor of {dtype}")
    return name


def snapshot(tensor: torch.Tensor) -> HostArray:
    """A tensor's elements, in memory of their own."""
    dtype_name(tensor.dtype)
    return np.array(to_numpy(tensor, "a weight"), order="C")


def info_of(name: str, example: Any, names: Mapping[str, str] = {}) -> TensorInfo:
    """From a fake tensor or a number. A size that varies is named as in `names`, or by its formula."""
    if not isinstance(example, torch.Tensor):
        return TensorInfo(name, (), np.dtype(float if isinstance(example, float | torch.SymFloat) else np.int64))
    texts = map(str, example.shape)
    shape = tuple(int(text) if text.isdigit() else names.get(text, text) for text in texts)
    return TensorInfo(name, shape, numpy_dtype(dtype_name(example.dtype)))


def memory_order(example: torch.Tensor) -> list[int] | None:
    """Its axes from the one with the longest stride, or None if it has gaps or overlaps. This adds no guard."""
    sizes, strides = ([_hint(n) for n in numbers] for numbers in (example.shape, example.stride()))
    order = sorted(range(example.ndim), key=lambda axis: -strides[axis])
    step = 1
    for axis in reversed(order):
        if sizes[axis] > 1 and strides[axis] != step and 0 not in sizes:
            return None
        step *= sizes[axis]
    return order


def _hint(n: Any) -> int:
    """Its value in the example, with 2 for any size that the data decides."""
    if isinstance(n, int):
        return n
    formula = n.node.expr.xreplace(n.node.shape_env.backed_var_to_val)
    return int(formula.xreplace(dict.fromkeys(formula.free_symbols, 2))) if hasattr(formula, "xreplace") else formula


class Reader:
    """`names` gives the names of the graph's placeholders. Those of other values start with "%"."""

    def __init__(self, module: fx.GraphModule, names: Mapping[fx.Node, str]) -> None:
        self.module, self.names = module, dict(names)
        self.weights: dict[str, HostArray] = {}
        self.calls: list[Call] = []
        self._bodies: dict[fx.Node, Listing] = {}
        for node in module.graph.nodes:
            if node.op == "get_attr":
                self._attribute(node)
            elif node.op == "call_function" and node.target is not operator.getitem:
                self._call(node)

    def name_of(self, node: fx.Node) -> str:
        if node.target is operator.getitem:
            return f"%{node.args[0]}.{node.args[1]}"
        return self.names.get(node, f"%{node.name}")

    def _attribute(self, node: fx.Node) -> None:
        value = operator.attrgetter(str(node.target))(self.module)
        if isinstance(value, fx.GraphModule):
            self._bodies[node] = _body(value)
        else:
            with torch._subclasses.fake_tensor.unset_fake_temporarily():
                self.weights[self.name_of(node)] = snapshot(value)

    def _call(self, node: fx.Node) -> None:
        op, arguments, keywords = _bound(node)
        if not node.users and op not in CHECKS:
            return
        if op.split(".")[1] in _BY_STRIDES:
            op, arguments, keywords = _in_memory(op, arguments, keywords)
        example, name = node.meta.get("val"), self.name_of(node)
        if isinstance(example, list | tuple):
            used = {user.args[1] for user in node.users if user.users}
            results = [_made(f"{name}.{n}" if n in used else "", x) for n, x in enumerate(example)]
        else:
            results = [_made(name, example)]
        operands: list[fx.Node] = []
        fx.node.map_arg((arguments, keywords), operands.append)
        tensors = [x for x in map(_example, operands) if isinstance(x, torch.Tensor)]
        if any(x.layout is not torch.strided for x in (*tensors, example) if isinstance(x, torch.Tensor)):
            op = f"{op} (of sparse tensors)"
        plain = {key: self._plain(value) for key, value in keywords.items()}
        self.calls.append(
            Call(name, op, self._plain(arguments), plain, results, [dtype_name(x.dtype) for x in tensors])
        )

    def _plain(self, item: Any) -> Any:
        if isinstance(item, fx.Node):
            return self._bodies.get(item) or Use(self.name_of(item), isinstance(_example(item), NUMBERS))
        if isinstance(item, list | tuple):
            return (list if isinstance(item, list) else tuple)(map(self._plain, item))
        if isinstance(item, torch.dtype):
            return dtype_name(item)
        return None if isinstance(item, torch.device | torch.layout | torch.memory_format) else item


def _example(node: fx.Node) -> Any:
    return node.meta.get("val")


def _made(name: str, example: Any) -> Made:
    return Made(name, dtype_name(example.dtype), example.ndim) if isinstance(example, torch.Tensor) else Made(name)


def _bound(node: fx.Node) -> tuple[str, tuple[Any, ...], dict[str, Any]]:
    """The op's name, and its arguments as its schema orders them."""
    target: Any = node.target
    if target.__name__ == "with_effects":  # it passes a token on, which keeps such calls in order
        token, inner = node.args[:2]
        is_check = inner is torch.ops.aten._linalg_check_errors.default  # our result holds NaN instead
        return "aten.alias.default" if is_check else f"{inner} (which has side effects)", (token,), {}
    if not isinstance(target, torch._ops.OpOverload):
        space = "higher_order" if isinstance(target, torch._ops.HigherOrderOperator) else "python"
        return f"{space}.{target.__name__}", tuple(node.args), dict(node.kwargs)
    parameters = target._schema.arguments
    given = {p.name: p.default_value for p in parameters} | dict(node.kwargs)
    given |= {p.name: value for p, value in zip(parameters, node.args, strict=False)}
    keywords = {p.name: given[p.name] for p in parameters if p.kwarg_only and p.name not in _IGNORED}
    op, arguments = str(target), tuple(given[p.name] for p in parameters if not p.kwarg_only)
    if target.namespace == STAND_INS:
        op = "aten" + op.removeprefix(STAND_INS)
    if op == "aten._to_copy.default" and given["dtype"] is torch.bfloat16:
        keywords["to_bfloat16"] = True
    if op in _MAY_DROP and (given.get("dropout_p") or (given.get("dropout") and given["train"])):
        op = f"{packet_of(op)}.dropping"
    return op, arguments, keywords


def _in_memory(
    op: str, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> tuple[str, tuple[Any, ...], dict[str, Any]]:
    """For an op that sees how a tensor is stored: `order` tells it, of the tensor that owns the memory."""
    x = base = arguments[0]
    while getattr(base.target, "is_view", False) or (base.target is operator.getitem and _example(base)._is_view()):
        base = base.args[0]
    is_absolute = op in ("aten.as_strided.default", "aten.as_strided_copy.default")
    if is_absolute and arguments[3] is None:
        arguments = (*arguments[:3], _example(x).storage_offset())
    owner = base if is_absolute else x
    order, is_whole = memory_order(_example(owner)), _hint(_example(owner).storage_offset()) == 0
    if order is None or not is_whole or isinstance(arguments[-1], torch.SymInt):
        return f"{op} (of a part of a tensor)", (x,), {}
    return op, (owner, *arguments[1:]), {**keywords, "order": order}


def _body(module: fx.GraphModule) -> Listing:
    """That of a branch or a loop."""
    reader = Reader(module, {})
    inputs = [TensorInfo(reader.name_of(node)) for node in module.graph.find_nodes(op="placeholder")]
    returned = torch.utils._pytree.tree_leaves(module.graph.output_node().args)
    return Listing(inputs, reader.weights, reader.calls, {str(n): reader.name_of(x) for n, x in enumerate(returned)})
