"""A stage: one kernel or one loop, with the values that it reads and stores."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from twinshade.shared import dtypes
from twinshade.shared.contract.kernel import Kernel, Operand, Scalar
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Generated, Target
from twinshade.shared.definitions.forms import Slot, load
from twinshade.shared.definitions.op import Definition, Spec, index_of
from twinshade.shared.errors import LimitError
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import Expr, const, make
from twinshade.shared.formulas import Formula

from .values import Value


@dataclass(eq=False)
class Stage:
    """`scalars` say what each of its own is in the plan: a given one, a formula, or None for a counter.

    An output that `takes` a value starts as that value, in its buffer.
    """

    kernel: Kernel | None
    inputs: list[Value]
    outputs: list[Value]
    scalars: Sequence[int | Formula | None]
    takes: dict[Value, Value] = field(default_factory=dict)
    generated: Generated = field(init=False)

    @property
    def needs(self) -> list[Value]:
        return [*self.inputs, *self.takes.values()]

    def generate(self, target: Target, once: bool, schedule: Hashable = None) -> Stage:
        """Sets the layout of its outputs."""
        assert self.kernel is not None
        try:
            self.generated = target.generate(self.kernel, once, schedule)
            target.storage(self.kernel.dtype, self.generated.layout.quads)
        except LimitError as error:
            raise self.outputs[0].too_large(error) from None
        for value in self.outputs:
            value.layout = self.generated.layout
        return self

    def reads_in_step(self, value: Value) -> bool:
        """Whether its kernel reads an input only at the element that it is writing."""
        kernel = self.kernel
        if kernel is None or kernel.place is not None or kernel.composite or value.layout != self.generated.layout:
            return False
        number, own = (
            self.inputs.index(value),
            self.generated.layout.position(indices.ravel(kernel.index, kernel.shape)),
        )

        def reads(expressions: Iterable[Expr]) -> list[Expr]:
            return [x for x in expressions if x.kind == "load" and x.value.number == number]

        return all(x.args[0] is own for x in reads(kernel.expressions)) and not reads(rewrite.walk(kernel.terms))


def operand_of(value: Value) -> Operand:
    assert value.layout is not None
    return Operand(value.dtype, value.layout, value.is_loose)


def flat_layout(value: Value) -> Layout:
    """The layout of a value, or of its flat copy."""
    return value.layout if value.layout is not None and value.layout.is_flat else Layout.flat(value.size)


def copy_of(source: Value, layout: Layout, target: Target) -> Stage:
    """The stage that stores a row-major value again, in a flat layout."""
    (number,) = index = index_of((layout.size,))
    copy = Value(Definition("copy", Spec(source.shape, source.dtype), (), const(0)), [])
    if source.scalar is None:
        inputs, element = [source], load(Slot(0, source.dtype), [operand_of(source).layout.position(number)])
    else:
        span = dtypes.bounds(source.dtype)
        inputs, element = [], make("uniform", dtypes.register(source.dtype), (), Scalar(0, source.label), span)
    kernel = Kernel(("copy",), (layout.size,), source.dtype, tuple(map(operand_of, inputs)), index, element)
    return Stage(kernel, inputs, [copy], [] if inputs else [source.scalar]).generate(target, once=True)


class Order:
    """What each stage must wait for."""

    def __init__(self, stages: Iterable[Stage]) -> None:
        self.makers: dict[Value, Stage] = {}
        self.readers: dict[Value, list[Stage]] = {}
        self.waits: dict[Stage, list[Stage]] = {}  # besides the makers of what it needs
        for stage in stages:
            self.add(stage)

    def add(self, stage: Stage) -> None:
        self.waits[stage] = []
        self.makers.update(dict.fromkeys(stage.outputs, stage))
        for value in stage.needs:
            self.readers.setdefault(value, []).append(stage)

    def remove(self, stage: Stage) -> None:
        del self.waits[stage]
        for value in stage.needs:
            self.readers[value].remove(stage)

    def before(self, stage: Stage) -> list[Stage]:
        return [*(self.makers[value] for value in stage.needs if value in self.makers), *self.waits[stage]]

    def any_waits_for(self, others: Iterable[Stage], stage: Stage) -> bool:
        return stage in _walk(others, self.before)

    def make_last_reader(self, stage: Stage, value: Value) -> bool:
        """Put the value's other readers before `stage`, unless one of them needs what it makes."""
        others = [other for other in self.readers.get(value, ()) if other is not stage]
        direct = self.before(stage)
        if self.any_waits_for([other for other in others if other not in direct], stage):
            return False
        self.waits[stage] += others
        return True

    def sorted(self, rank: Callable[[Stage], float]) -> list[Stage]:
        """Each after those that it waits for, and otherwise by `rank`."""
        return list(_walk(sorted(self.waits, key=rank), lambda stage: sorted(self.before(stage), key=rank)))

    def hastened(self, stages: Sequence[Stage], results: Container[Value]) -> list[Stage]:
        """The same order, but a stage that needs little new memory goes as soon as it can, since it may free more."""
        times: dict[Stage, tuple[int, int]] = {}
        for number, stage in enumerate(stages):
            earlier, needed = self.before(stage), sum(x.size for x in stage.outputs if x not in results)
            is_early = any(2 * needed <= x.size for x in stage.inputs if x in self.makers)
            times[stage] = max(times[x][0] for x in earlier) if is_early else number, number
        return sorted(stages, key=times.__getitem__)


def _walk(roots: Iterable[Stage], before: Callable[[Stage], Sequence[Stage]]) -> dict[Stage, None]:
    return dict.fromkeys(rewrite.walk(roots, before))  # type: ignore[arg-type]
