"""Reading what `torch.export` makes of a module."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from twinshade.core import trees
from twinshade.core.arrays import Array
from twinshade.core.tree_paths import named_leaves
from twinshade.importers.parameters import Replaceable
from twinshade.importers.pytorch.decompositions import decompositions
from twinshade.importers.pytorch.listing import Listing
from twinshade.importers.pytorch.lowering import refuse
from twinshade.importers.pytorch.model import Axis, Slot, Source
from twinshade.importers.pytorch.reading import Reader, info_of, snapshot
from twinshade.shared.errors import ArgumentError

_UPDATES = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)


def source_of(module: Any, example_inputs: Any, kwargs: Any, dynamic_shapes: Any) -> Source:
    if isinstance(module, torch.export.ExportedProgram):
        if any(x is not None for x in (example_inputs, kwargs, dynamic_shapes)):
            raise ArgumentError("from_torch: an ExportedProgram has its example inputs and dynamic shapes already")
        return read(module, "ExportedProgram")
    if not isinstance(module, torch.nn.Module):
        raise ArgumentError(f"from_torch: give a torch.nn.Module or an ExportedProgram, not {type(module).__name__}")
    if example_inputs is None and kwargs is None:
        raise ArgumentError("from_torch: a module needs example inputs: a tensor, a tuple of arguments or a dict")
    if isinstance(example_inputs, Mapping):
        example_inputs, kwargs = (), {**example_inputs, **(kwargs or {})}
    args = () if example_inputs is None else example_inputs
    args = tuple(args) if type(args) in (tuple, list) else (args,)
    module = getattr(module, "_orig_mod", module)  # what torch.compile wrapped
    args, kwargs = pytree.tree_map(_as_example, (args, dict(kwargs or {})))
    program = export(module, args, kwargs, dynamic_shapes)
    return read(program, type(module).__name__, _axis_names(program, dynamic_shapes))


def _as_example(x: Any) -> Any:
    """Each tensor is a new one, since PyTorch takes one that is given twice for a single input."""
    if isinstance(x, np.ndarray | Array):
        return torch.from_numpy(np.array(x))
    return x.detach().clone() if isinstance(x, torch.Tensor) else x


def export(module: torch.nn.Module, args: Any, kwargs: Any, dynamic_shapes: Any) -> torch.export.ExportedProgram:
    with module.register_forward_hook(lambda _, __, output: _opened(output)), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"The tensor attributes self\S*\._flat_weights")  # PyTorch's own RNNs do that
        return torch.export.export(
            module, args, kwargs, dynamic_shapes=dynamic_shapes, prefer_deferred_runtime_asserts_over_guards=True
        )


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


def _axis_names(program: torch.export.ExportedProgram, dynamic_shapes: Any) -> dict[str, str]:
    """The user's names for PyTorch's symbols."""
    if not isinstance(dynamic_shapes, dict | tuple | list):
        return {}
    given = (
        dynamic_shapes
        if isinstance(dynamic_shapes, dict)
        else dict(zip(_arguments(program), dynamic_shapes, strict=False))
    )
    dims = dict(named_leaves(given))
    names = {}
    for node, name in _inputs(program)[1].items():
        shape = getattr(node.meta["val"], "shape", ())
        for axis, n in enumerate(shape):
            dim = dims.get(f"{name}.{axis}") or dims.get(f"{name}.{axis - len(shape)}")
            if isinstance(dim, torch.export.Dim):
                names[str(n)] = dim.__name__
    return names


def _arguments(program: torch.export.ExportedProgram) -> list[str]:
    """The names of the arguments that the example gave, those by position first."""
    positional, named = program.call_spec.in_spec.children()
    signature = program.module_call_graph[0].signature
    names = (signature and signature.forward_arg_names) or [f"args_{n}" for n in range(positional.num_children)]
    return [*names[: positional.num_children], *named.context]


def _nest(spec: Any, leaves: Iterator[Any]) -> Any:
    """A tree of PyTorch's as plain dicts, lists and tuples."""
    if spec.is_leaf():
        return next(leaves)
    items = [_nest(child, leaves) for child in spec.children()]
    keys = spec.context
    if isinstance(keys, list) and len(keys) == 2 and all(isinstance(part, list) for part in keys):
        keys = keys[0]  # a dataclass lists its fields, and then those that are None
    if isinstance(keys, list) and len(keys) == len(items):
        return dict(zip(keys, items, strict=True))
    return items if spec.type is list else tuple(items)


def _slots(nest: Any, named: Mapping[Any, str]) -> Any:
    return trees.map_leaves(lambda x: Slot(named[x]) if isinstance(x, _Leaf) else x, nest)


class _Leaf:
    """One place of a node among the inputs or outputs."""

    def __init__(self, node: torch.fx.Node) -> None:
        self.node = node


def _inputs(program: torch.export.ExportedProgram) -> tuple[dict[str, Any], dict[torch.fx.Node, str]]:
    """The example's arguments by name, with slots for the inputs, and the names of the nodes that are those."""
    pairs = zip(program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs, strict=True)
    leaves = (getattr(spec.arg, "value", _Leaf(node)) for node, spec in pairs if spec.kind is InputKind.USER_INPUT)
    positional, named = _nest(program.call_spec.in_spec, leaves)
    nest = dict(zip(_arguments(program), [*positional, *named.values()], strict=True))
    names = {leaf: name for name, leaf in named_leaves(nest) if isinstance(leaf, _Leaf)}
    return _slots(nest, names), {leaf.node: name for leaf, name in names.items()}


def _outputs(program: torch.export.ExportedProgram, taken: Sequence[str]) -> tuple[Any, dict[str, torch.fx.Node]]:
    """The result with slots for the outputs, and their nodes by name."""
    pairs = zip(program.graph.output_node().args[0], program.graph_signature.output_specs, strict=True)
    leaves = (
        _Leaf(x) if isinstance(x, torch.fx.Node) else x for x, spec in pairs if spec.kind is OutputKind.USER_OUTPUT
    )
    nest = _nest(program.call_spec.out_spec, leaves)
    found = named_leaves(nest if isinstance(nest, dict) else {"output": nest})
    names = {leaf: f"output.{name}" if name in taken else name for name, leaf in found if isinstance(leaf, _Leaf)}
    return _slots(nest, names), {name: leaf.node for leaf, name in names.items()}


def _axes(program: torch.export.ExportedProgram, inputs: Mapping[torch.fx.Node, str]) -> list[Axis]:
    """What the export assumed of the sizes that vary."""
    axes = []
    for node, name in inputs.items():
        for axis, n in enumerate(getattr(node.meta["val"], "shape", ())):
            if isinstance(n, torch.SymInt) and len((formula := n.node.expr).free_symbols) == 1:
                (root,) = formula.free_symbols
                offset, span = int(formula.subs(root, 0)), program.range_constraints[root]
                scale = int(formula.subs(root, 1)) - offset
                least = int(span.lower) if span.lower > 2 else 0  # PyTorch traces as if no size were 0 or 1
                most = int(span.upper) if span.upper.is_Integer and span.upper < 2**62 else None
                axes.append(Axis(name, axis, str(root), scale, offset, least, most))
    return axes


def read(program: torch.export.ExportedProgram, title: str, axis_names: Mapping[str, str] = {}) -> Source:
    arguments = _inputs(program)[0]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`isinstance.treespec, LeafSpec.`", FutureWarning)  # about PyTorch's own code
        program = program.run_decompositions(decompositions(for_export=True))
    signature, placeholders = program.graph_signature, program.graph.find_nodes(op="placeholder")
    own = [
        node
        for node, spec in zip(placeholders, signature.input_specs, strict=True)
        if spec.kind is InputKind.USER_INPUT
    ]
    inputs = {node: x.name for node, x in zip(own, trees.flatten(arguments)[0], strict=True) if type(x) is Slot}

    tensors, names = {**program.constants, **program.state_dict}, dict(inputs)
    weights, replaceable, aliases = {}, {}, {}
    first: dict[Any, str] = {}  # tied weights go by the first of their names
    for node, spec in zip(placeholders, signature.input_specs, strict=True):
        if spec.kind in (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR):
            tensor, target = tensors[spec.target], str(spec.target)
            place = (tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype) if tensor.numel() else target
            name = first.setdefault(place, target)
            names[node] = f"%{name} (weight)"
            if name != target:
                aliases[target] = name
                continue
            weights[names[node]] = snapshot(tensor)
            if spec.kind is InputKind.PARAMETER or spec.persistent:
                is_trained = spec.kind is InputKind.PARAMETER and (tensor.is_floating_point() or tensor.is_complex())
                replaceable[name] = Replaceable(names[node], is_trained)
        elif spec.kind is InputKind.TOKEN:
            weights[f"%{node.name}"] = np.zeros(0, np.float32)
        elif spec.kind is not InputKind.USER_INPUT:
            raise refuse(f"a program's input of the kind {spec.kind.name}")

    reader = Reader(program.graph_module, names)
    result, outputs = _outputs(program, list(inputs.values()))
    returned = zip(program.graph.output_node().args[0], signature.output_specs, strict=True)
    updates = {str(spec.target): reader.name_of(node) for node, spec in returned if spec.kind in _UPDATES}
    listing = Listing(
        [info_of(name, node.meta["val"], axis_names) for node, name in inputs.items()],
        weights | reader.weights,
        reader.calls,
        {name: reader.name_of(node) for name, node in outputs.items()},
        [f"%{name} (weight)" for name in first.values() if tensors[name].dtype is torch.bfloat16],
    )
    described = [info_of(name, node.meta["val"], axis_names) for name, node in outputs.items()]
    updates = {name: value for name, value in updates.items() if name in replaceable}
    return Source(title, listing, described, arguments, result, _axes(program, inputs), replaceable, aliases, updates)
