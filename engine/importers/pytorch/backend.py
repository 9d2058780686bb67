"""The backend of `torch.compile`. AOTAutograd hands it forward and backward graphs of ATen ops that change nothing."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from functorch.compile import min_cut_rematerialization_partition
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.schemas import OutputType
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.checkpoint import CheckpointPolicy

from twinshade.importers.model import precision_named
from twinshade.importers.pytorch import resident
from twinshade.importers.pytorch.compiled import CompiledGraph, Roles, written
from twinshade.importers.pytorch.decompositions import decompositions
from twinshade.runtime.scopes import scoped
from twinshade.shared.errors import ArgumentError

_OPTIONS = {"fallback": False, "precision": "float32"}
_REGENERATED = (  # the outputs that AOTAutograd makes itself, as views of other tensors
    OutputType.alias_of_input,
    OutputType.is_input,
    OutputType.alias_of_intermediate,
    OutputType.alias_of_intermediate_save_as_output,
    OutputType.alias_of_intermediate_base_is_user_output,
)
_UNREAD = {  # the arguments of backward ops that our lowerings do without, so that they need not be saved
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward.default: (4, 5),
    torch.ops.aten.max_pool2d_with_indices_backward.default: (7,),
    torch.ops.aten.max_pool3d_with_indices_backward.default: (7,),
}

register_optimizer_step_post_hook(resident.count_step)


def compile_graph(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(..., backend="twinshade")` calls. Every `mode` gives the same."""
    if unknown := sorted(set(options or ()) - _OPTIONS.keys()):
        raise ArgumentError(f"torch.compile: twinshade has no option {unknown[0]!r}; it has {', '.join(_OPTIONS)}")
    chosen: dict[str, Any] = _OPTIONS | dict(options or {})
    fallback, precision = bool(chosen["fallback"]), precision_named("torch.compile", chosen["precision"])
    in_training = precision if precision == "exact" else "float32"
    backend = aot_autograd(
        inference_compiler=lambda graph, _: CompiledGraph(graph, _roles(graph, is_training=False), fallback, precision),
        fw_compiler=lambda graph, _: CompiledGraph(graph, _roles(graph, is_training=True), fallback, in_training),
        bw_compiler=lambda graph, _: CompiledGraph(graph, Roles(), fallback, in_training),
        partition_fn=_partition,
        decompositions=decompositions(for_export=False),
    )
    # Tokens, which order side effects, would otherwise shift the positions of all inputs and outputs.
    with torch._functorch.config.patch(unlift_effect_tokens=True):
        return partial(_call, backend(module, example_inputs))


def _call(compiled: Callable[..., Any], *arguments: Any) -> Any:
    """AOTAutograd writes changed buffers back. The device has their new values already, and so keeps them."""
    changes: list[Any] = []
    with scoped(written, changes):
        results = compiled(*arguments)
    for tensor, value in changes:
        resident.note_written(tensor, value)
    return results


def _roles(graph: fx.GraphModule, is_training: bool) -> Roles:
    known: Any = torch._guards.TracingContext.get().fw_metadata
    changed = known.mutated_inp_runtime_indices
    weights = set(known.static_input_indices)
    trained = {n for n in weights if is_training and known.input_info[n].requires_grad}
    return Roles(
        weights,
        weights - trained - set(changed),
        [n if known.input_info[n].mutates_data and not known.input_info[n].mutates_metadata else -1 for n in changed],
        {len(changed) + n for n, info in enumerate(known.output_info) if info.output_type in _REGENERATED},
        known.num_forward if is_training else None,
    )


def _keep_draws(node: fx.Node) -> None:
    """A checkpoint saves the results of an op that may be random, since to draw again takes PyTorch's generator."""
    del node.meta["recompute"]
    for result in [node] if torch.is_tensor(node.meta["val"]) else node.users:
        if result.users:
            result.meta["recompute"] = CheckpointPolicy.MUST_SAVE


def _partition(joint: fx.GraphModule, inputs: Any, **options: Any) -> Any:
    for node in joint.graph.nodes:
        for position in _UNREAD.get(node.target, ()):
            node.update_arg(position, None)
        if "recompute" in node.meta and torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
            _keep_draws(node)
    with torch._functorch.config.patch(recompute_views=True):  # a view costs us nothing
        return min_cut_rematerialization_partition(joint, inputs, **options)
