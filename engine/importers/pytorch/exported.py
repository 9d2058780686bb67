"""Reading what `torch.export` makes of a module."""

import copy
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.export.graph_signature import InputKind, OutputKind

from twinshade.core import trees
from twinshade.core.tree_paths import named_leaves
from twinshade.importers.parameters import Replaceable
from twinshade.importers.pytorch.decompositions import decompositions
from twinshade.importers.pytorch.listing import Listing
from twinshade.importers.pytorch.lowering import refuse
from twinshade.importers.pytorch.model import Axis, Slot, Source
from twinshade.importers.pytorch.reading import Reader, info_of, snapshot
from twinshade.importers.pytorch.tracing import needs_inference_mode, traced
from twinshade.shared.errors import ArgumentError

_UPDATES = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)


def source_of(module: Any, example_inputs: Any, kwargs: Any, dynamic_shapes: Any) -> Source:
    if isinstance(module, torch.export.ExportedProgram):
        if any(x is not None for x in (example_inputs, kwargs, dynamic_shapes)):
            raise ArgumentError("from_torch: an ExportedProgram has its example inputs and dynamic shapes already")
        lost = ["an ExportedProgram is differentiated even where it has torch.no_grad"] * _turns_gradients_off(module)
        return read(module, "ExportedProgram", {}, lost)
    if not isinstance(module, torch.nn.Module):
        raise ArgumentError(f"from_torch: give a torch.nn.Module or an ExportedProgram, not {type(module).__name__}")
    module = getattr(module, "_orig_mod", module)  # what torch.compile wrapped
    program, has_own_backward = traced(module, example_inputs, kwargs, dynamic_shapes)
    lost = ["a torch.autograd.Function is differentiated by its forward, not by its backward"] * has_own_backward
    return read(program, type(module).__name__, _axis_names(program, dynamic_shapes), lost)


def _turns_gradients_off(program: torch.export.ExportedProgram) -> bool:
    calls = program.graph.find_nodes(op="call_function", target=torch.ops.higher_order.wrap_with_set_grad_enabled)
    return any(not node.args[0] for node in calls)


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


def _names(nest: Any, inputs: Sequence[str]) -> dict[_Leaf, str]:
    """Each tensor's path, kept apart from the names of the `inputs`. Keys with dots can make two paths alike."""
    leaves: dict[str, _Leaf] = {}
    for name, leaf in named_leaves(nest):
        if isinstance(leaf, _Leaf):
            name = f"output.{name}" if name in inputs else name
            while name in leaves or name in inputs:
                name += "_"
            leaves[name] = leaf
    return {leaf: name for name, leaf in leaves.items()}


def _inputs(program: torch.export.ExportedProgram) -> tuple[dict[str, Any], dict[torch.fx.Node, str]]:
    """The example's arguments by name, with slots for the inputs, and the names of the nodes that are those."""
    pairs = zip(program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs, strict=True)
    leaves = (getattr(spec.arg, "value", _Leaf(node)) for node, spec in pairs if spec.kind is InputKind.USER_INPUT)
    positional, named = _nest(program.call_spec.in_spec, leaves)
    nest = dict(zip(_arguments(program), [*positional, *named.values()], strict=True))
    names = _names(nest, ())
    return _slots(nest, names), {leaf.node: name for leaf, name in names.items()}


def _outputs(program: torch.export.ExportedProgram, taken: Sequence[str]) -> tuple[Any, dict[str, torch.fx.Node]]:
    """The result with slots for the outputs, and their nodes by name."""
    pairs = zip(program.graph.output_node().args[0], program.graph_signature.output_specs, strict=True)
    leaves = (
        _Leaf(x) if isinstance(x, torch.fx.Node) else x for x, spec in pairs if spec.kind is OutputKind.USER_OUTPUT
    )
    nest = _nest(program.call_spec.out_spec, leaves)
    names = _names(nest if isinstance(nest, dict) else {"output": nest}, taken)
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


def _decomposed(program: torch.export.ExportedProgram) -> torch.export.ExportedProgram:
    """PyTorch fails on a changed buffer that has several names, so those that the graph does not use get copies."""
    unused = {node.name for node in program.graph.find_nodes(op="placeholder") if not node.users}
    spare = {name for node, name in program.graph_signature.inputs_to_buffers.items() if node in unused}
    program = copy.copy(program)
    program._state_dict = {name: x.clone() if name in spare else x for name, x in program.state_dict.items()}
    with torch.inference_mode(needs_inference_mode(program.parameters())), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`isinstance.treespec, LeafSpec.`", FutureWarning)  # about PyTorch's own code
        return program.run_decompositions(decompositions(for_export=True))


def read(program: torch.export.ExportedProgram, title: str, axis_names: Mapping[str, str], lost: list[str]) -> Source:
    """`lost` says how the program's gradient is already known to differ from its module's."""
    arguments = _inputs(program)[0]
    shared, program = program.state_dict, _decomposed(program)
    signature, placeholders = program.graph_signature, program.graph.find_nodes(op="placeholder")
    own = [
        node
        for node, spec in zip(placeholders, signature.input_specs, strict=True)
        if spec.kind is InputKind.USER_INPUT
    ]
    inputs = {node: x.name for node, x in zip(own, trees.flatten(arguments)[0], strict=True) if type(x) is Slot}

    tensors, names = {**program.constants, **program.state_dict, **shared}, dict(inputs)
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
    updates = {key: value for name, value in updates.items() if (key := aliases.get(name, name)) in replaceable}
    lost = lost + [
        f"the module's write to {name!r} is differentiated too" for name in updates if replaceable[name].is_trained
    ]
    return Source(
        title, listing, described, arguments, result, _axes(program, inputs), replaceable, aliases, updates, lost
    )
