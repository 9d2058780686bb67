"""Decides which values are overwritten. Values never change, so one's buffer passes on only after its last reader."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from twinshade.shared.contract.plan import Target

from .stages import Order, copy_of
from .values import Value


def hand_over(order: Order, results: Collection[Value], donated: Collection[Value], target: Target) -> None:
    """Let patches and loops take the values that they start from, or else copies of those."""
    taken: set[Value] = set()
    for stage in list(order.waits):
        for output, old in stage.takes.items():
            is_ours = (old in donated or old in order.makers) and old not in results and old not in taken
            is_alone = stage.needs.count(old) == 1 and old.layout == output.layout and not old.is_loose
            if not (is_ours and is_alone and order.make_last_reader(stage, old)):
                assert output.layout is not None
                copy = copy_of(old, output.layout, target)
                order.readers[old].remove(stage)
                order.add(copy)
                old = stage.takes[output] = copy.outputs[0]
                order.readers[old] = [stage]
            taken.add(old)


def reuse(order: Order, outputs: Collection[Value], donated: Sequence[Value]) -> None:
    """Give outputs the buffers of donated inputs like them, so that state needs no second copy."""
    taken = {old for stage in order.waits for old in stage.takes.values()}
    free = [old for old in donated if old not in taken and old not in outputs and not old.is_loose]
    stages = [stage for stage in order.waits if stage.kernel is not None and not stage.takes]
    for is_read in (True, False):  # an input is best left to the stage that makes its successor
        for stage in stages:
            for number, output in enumerate(stage.outputs):
                if output not in outputs or output in stage.takes:
                    continue
                alike = (x for x in free if (x.dtype, x.layout) == (output.dtype, output.layout))
                fitting = (
                    x for x in alike if (x in stage.inputs) == is_read and (not is_read or stage.reads_in_step(x))
                )
                old = next((x for x in fitting if order.make_last_reader(stage, x)), None)
                if old is not None:
                    free.remove(old)
                    stage.takes[output] = old
                    if is_read and stage.kernel is not None:
                        aliases = (*stage.kernel.aliases, (stage.inputs.index(old), number))
                        stage.kernel = replace(stage.kernel, aliases=aliases)
