"""Lets a Fourier transform write its two planes straight into the arrays that would be copied from them."""

from collections.abc import Container
from dataclasses import replace
from math import prod

from twinshade.shared.contract.plan import Target
from twinshade.shared.definitions.composites import Butterfly
from twinshade.shared.expressions import indices

from .stages import Order, Stage
from .values import Value


def part_planes(order: Order, results: Container[Value], target: Target) -> None:
    for stage in list(order.waits):
        kernel = stage.kernel
        if kernel is None or not isinstance(kernel.composite, Butterfly) or stage.outputs[0] in results:
            continue
        copies = sorted(order.readers[stage.outputs[0]], key=lambda reader: _plane_copied(reader, kernel.size))
        if prod(kernel.shape[: -1 - kernel.composite.planes]) > 1:
            continue
        outputs = [copy.outputs[0] for copy in copies]
        is_parted = [_plane_copied(copy, kernel.size) for copy in copies] == [0, 1]
        if is_parted and target.can_bind((x.dtype, x.size) for x in (*stage.inputs, *outputs)):
            for gone in (stage, *copies):
                order.remove(gone)
            stage.kernel, stage.outputs = replace(kernel, more=kernel.outputs), outputs
            order.add(stage)


def _plane_copied(stage: Stage, both: int) -> int:
    """Which half of its input, of `both` elements, it copies as that is. If it does anything else, -1."""
    kernel = stage.kernel
    if kernel is None or kernel.value.kind != "load" or kernel.place is not None or kernel.composite:
        return -1
    if 2 * kernel.size != both or kernel.dtype is not kernel.inputs[0].dtype or not stage.generated.layout.is_flat:
        return -1
    own = indices.ravel(kernel.index, kernel.shape)
    return next((plane for plane in range(2) if kernel.value.args[0] is own + plane * kernel.size), -1)
