"""Fourier transforms of whole signals in a workgroup, by Stockham's stages.

At each stage a thread takes a few elements, which lie evenly along a signal, and transforms them in its registers.
Between stages they change hands through workgroup memory, a plane at a time, so that 16 kB serve 4,096 points.
"""

from cmath import exp, pi
from collections.abc import Sequence
from contextlib import nullcontext
from functools import reduce
from math import prod
from typing import NamedTuple

from twinshade.backends.webgpu.wgsl import WGSL
from twinshade.shared.contract import lanes
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Generated
from twinshade.shared.definitions.composites import Butterfly
from twinshade.shared.dtypes import FLOAT32
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import Expr, Index, const, wrap
from twinshade.shared.expressions.maths import complex_product, root_of_unity
from twinshade.shared.shapes import ceil_div, power_of_two

from .kinds import Butterflies


class _Task(NamedTuple):
    """One butterfly: the `number`th of a signal of the workgroup. One that is not live repeats another."""

    signal: Expr
    number: Expr
    is_live: Expr


def generate(program: WGSL, schedule: Butterflies) -> Generated:
    kernel, signals, radices = program.kernel, schedule.signals, schedule.radices
    form, (fold,) = kernel.composite, kernel.folds
    assert isinstance(form, Butterfly)
    planes, axis = (len(kernel.shape) - 1 - back for back in (form.planes, form.back))
    n, others = kernel.shape[axis], [1 if a in (planes, axis) else size for a, size in enumerate(kernel.shape)]
    # As many neighbouring threads take neighbouring signals as lie side by side in memory.
    position = kernel.main_position(fold.terms)
    strides = (
        1 if position is None else indices.stride_of(position, kernel.index[axis]),
        prod(kernel.shape[axis + 1 :]),
    )
    reading, writing = (min(power_of_two(stride), signals) for stride in strides)
    board = program.shared("board", FLOAT32, schedule.shared_bytes // 4) if len(radices) > 1 else ""
    results = [f"result{number}" for number in range(len(kernel.outputs))]  # one for both planes, or one for each
    for number, name in enumerate(results):
        program.array(name, number, "f32", is_written=True)

    def slot(task: _Task, place: Expr) -> Expr:
        """Its low bits are stirred, so that places which are a power of two apart fall in different banks."""
        at = (task.signal // writing * n + place) * writing + task.signal % writing
        return at ^ (((at >> 5) ^ (at >> 10)) & 31)

    with program.main(ceil_div(prod(others), signals), schedule.threads) as (group, thread):
        outer = [i for a, i in enumerate(kernel.index) if a not in (planes, axis)]
        program.leave_if(lanes.is_idle_run(outer, group * signals, signals))

        def index_at(task: _Task, place: Expr, plane: int = 0) -> Index:
            index = list(indices.unravel(group * signals + task.signal, others))
            index[axis], index[planes] = place, const(plane)
            return tuple(index)

        held: list[tuple[_Task, Expr, Index]] = []  # each with its place
        for stage, radix in enumerate(radices):
            done, each = prod(radices[:stage]), n // radix
            tasks = _tasks(thread, schedule, each, writing if stage else reading)
            wanted = [(task, task.number + t * each) for task in tasks for t in range(radix)]
            if stage:
                given = [(task.is_live, slot(task, place), x) for task, place, x in held]
                taken = _exchanged(program, board, given, [slot(*pair) for pair in wanted], is_first=stage == 1)
            else:
                taken = rewrite.spread(fold.terms, [lanes.lane_at(kernel, index_at(*pair)) for pair in wanted])
            held = []
            for turn, task in enumerate(tasks):
                own, low = taken[turn * radix : (turn + 1) * radix], task.number % done
                own = _twiddled(own, form.sign * low, done * radix) if stage else own
                first = task.number // done * done * radix + low
                held += [(task, first + f * done, x) for f, x in enumerate(_transformed(own, form.sign))]
            program.prepare([part for *_, x in held for part in x])
        for plane in range(2):
            stores = []
            for task, place, x in held:
                at = indices.ravel(index_at(task, place, plane // len(results)), kernel.shape)
                stores.append((task.is_live & (group * signals + task.signal < prod(others)), at, x[plane]))
            _write(program, results[plane % len(results)], stores)
    return program.finish("butterflies", Layout.flat(kernel.size // len(results)))


def _tasks(thread: Expr, schedule: Butterflies, each: int, across: int) -> list[_Task]:
    """A thread's share, where a signal has `each`."""
    count, tasks = schedule.signals * each, []
    for first in range(0, count, schedule.threads):
        high, number, low = indices.unravel((first + thread) % count, (schedule.signals // across, each, across))
        tasks.append(_Task(high * across + low, number, first + thread < count))
    return tasks


def _exchanged(
    program: WGSL, board: str, given: Sequence[tuple[Expr, Expr, Index]], wanted: Sequence[Expr], is_first: bool
) -> list[Index]:
    """The numbers in the `wanted` slots, once all threads have put theirs: each on a condition, and in a slot."""
    program.prepare([*(slot for _, slot, _ in given), *wanted])
    planes = []
    for plane in range(2):
        if plane or not is_first:
            program.barrier()  # others may still be reading
        _write(program, board, [(is_live, slot, x[plane]) for is_live, slot, x in given])
        program.barrier()
        texts = [f"{board}[{program.value(slot)}]" for slot in wanted]
        planes.append(program.named("taken", [wrap(0.0)] * len(texts), texts))
    return list(zip(*planes, strict=True))


def _write(program: WGSL, array: str, stores: Sequence[tuple[Expr, Expr, Expr]]) -> None:
    """Each is a condition, a position and a value."""
    for condition in dict.fromkeys(store[0] for store in stores):
        with nullcontext() if condition.kind == "const" else program.block(f"if ({program.value(condition)})"):
            for _, at, value in (store for store in stores if store[0] is condition):
                program.line(f"{array}[{program.value(at)}] = {program.value(value)};")


def _twiddled(x: Sequence[Index], power: Expr, n: int) -> list[Index]:
    """Each `x[t]` times the root to `t * power`. Most roots are products of two others, which costs one rounding."""

    def root(t: int) -> Index:
        return complex_product(root(t - t % 4), root(t % 4)) if t > 4 and t % 4 else root_of_unity(t * power, n)

    return [complex_product(own, root(t)) if t else own for t, own in enumerate(x)]


def _transformed(x: Sequence[Index], sign: int) -> list[Index]:
    """The transform of a few numbers, from those of every `prime`th one."""
    n = len(x)
    if n == 1:
        return list(x)
    prime = next(p for p in range(2, n + 1) if n % p == 0)
    parts, rest = [_transformed(x[t::prime], sign) for t in range(prime)], n // prime

    def element(f: int) -> Index:
        twiddled = (_turned(part[f % rest], sign * t * (f % rest), n) for t, part in enumerate(parts))
        terms = (_turned(own, sign * t * (f // rest), prime) for t, own in enumerate(twiddled))
        return reduce(lambda a, b: (a[0] + b[0], a[1] + b[1]), terms)

    return list(map(element, range(n)))


def _turned(x: Index, power: int, n: int) -> Index:
    """`x` times a root of unity. Quarter turns need no product."""
    if 4 * power % n == 0:
        return (x, (-x[1], x[0]), (-x[0], -x[1]), (x[1], -x[0]))[4 * power // n % 4]
    root = exp(2j * pi * power / n)
    return complex_product(x, (wrap(root.real), wrap(root.imag)))
