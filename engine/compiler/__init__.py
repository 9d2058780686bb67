"""Graph to plan: split long reductions, fuse into kernels, generate each, and assign buffers."""

from collections.abc import Callable
from dataclasses import replace

from twinshade.shared.contract.plan import Plan, Target
from twinshade.shared.errors import LimitError

from .buffers import assemble
from .fuse import fuse
from .kernels import build_kernel
from .split import split_reductions
from .values import Graph, Leaf, values_of

__all__ = ["Graph", "Leaf", "compile_graph"]


def compile_graph(graph: Graph, target: Target, expect: Callable[[str], None] = lambda source: None) -> Plan:
    """The plan's results are the graph's outputs and then its spares, with None for a spare not stored.

    `expect` hears of each program as soon as it is written.
    """
    values = values_of(graph)
    outputs, spares = ([values[number] for number in numbers] for numbers in (graph.outputs, graph.spares))
    carried = {(value.shape, value.dtype) for value in values if value.is_input}  # as a loop's state is
    stages = []
    for group in fuse(split_reductions(values, target), set(outputs), target):
        kernel, inputs = build_kernel(group)
        if group.is_output and (group.root.shape, group.root.dtype) in carried:
            kernel = replace(kernel, keep_flat=True)
        try:
            generated = target.generate(kernel, graph.once)
            target.storage(kernel.dtype, generated.layout.quads)
        except LimitError as error:
            raise group.root.too_large(error) from None
        for launch in generated.launches:
            expect(launch.source)
        group.root.layout = generated.layout
        stages.append((group.root, inputs, generated))
    return assemble([value for value in values if value.is_input], stages, outputs, spares, target)
