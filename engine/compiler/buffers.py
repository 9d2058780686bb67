"""Gives every stored value a buffer, shared among values that are never alive together."""

from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from itertools import chain

from twinshade.shared.contract.plan import Launch, Plan, Repeat, Result, Storage, Target
from twinshade.shared.errors import LimitError
from twinshade.shared.formulas import Formula

from .stages import Stage
from .values import Value


def assemble(
    inputs: Sequence[Value],
    scalars: int,
    stages: Sequence[Stage],
    outputs: Sequence[Value],
    spares: Sequence[Value],
    target: Target,
) -> Plan:
    homes: dict[Value, Value] = {}  # for each stored value, the first one that had its buffer
    for stage in stages:
        homes.update({x: homes.get(old := stage.takes.get(x, x), old) for x in stage.outputs})
    gone = {old for stage in stages for old in stage.takes.values()}
    results = [*outputs, *(x if x in homes and x not in gone and x.is_row_major(x.order) else None for x in spares)]
    # Inputs and results belong to the caller, so each has a buffer to itself.
    own = list(dict.fromkeys([*inputs, *(homes.get(value, value) for value in results if value)]))
    numbers: dict[Hashable, int] = {value: number for number, value in enumerate(own)}
    buffers = [_storage(value, target) for value in own]

    named: list[list[Hashable]] = []  # each stage's buffers
    temporaries: dict[Hashable, Storage] = {}
    exact: set[Hashable] = set()  # those that a taller one cannot stand for: targets of one draw, and what loops swap
    drawn = _level([x.generated.scratch if x.kernel and not target.has_plain_scratch else () for x in stages])
    for stage, storages in zip(stages, drawn, strict=True):
        scratch = {(stage, number): x for number, x in enumerate(storages or stage.generated.scratch)}
        written = [homes[value] for value in stage.outputs]
        temporaries |= scratch | {value: _storage(value, target) for value in written if value not in numbers}
        exact.update(scratch if storages or not stage.kernel else ())
        exact.update(written if len(written) > 1 or not stage.kernel else ())
        named.append([*(homes.get(value, value) for value in stage.inputs), *written, *scratch])
    _share(temporaries, _lives(stages, named), exact, numbers, buffers)

    launches: list[Launch] = []
    loops: list[Repeat] = []
    derived: list[Formula | None] = []

    def scalar(source: int | Formula | None) -> int:
        if isinstance(source, int):
            return source
        if source is None or source not in derived:
            derived.append(source)
        return scalars + (len(derived) - 1 if source is None else derived.index(source))

    for stage, names in zip(stages, named, strict=True):
        places, own_scalars = [numbers[name] for name in names], list(map(scalar, stage.scalars))
        loops += [loop.renumbered(len(launches), places, own_scalars) for loop in stage.generated.loops]
        for launch in stage.generated.launches:
            fields = tuple(
                f._replace(scalar=scalar(f.formula) if f.scalar is None else own_scalars[f.scalar])
                if f.scalar is not None or f.formula
                else f
                for f in launch.uniforms
            )
            launches.append(launch.renumbered(places, fields))
    placed = tuple(Result(numbers[homes.get(x, x)], x.layout) if x and x.layout else None for x in results)
    return Plan(target.backend, len(inputs), tuple(buffers), tuple(launches), placed, tuple(derived), tuple(loops))


def _lives(stages: Sequence[Stage], named: Sequence[Sequence[Hashable]]) -> dict[Hashable, int]:
    """For each buffer, a bit for every moment from its first use to its last. A loop is one moment."""
    moments: list[Iterable[Hashable]] = []
    for stage, names in zip(stages, named, strict=True):
        uses = [[names[n] for n in (*launch.reads, *launch.writes)] for launch in stage.generated.launches]
        moments += uses if stage.kernel else [names]
    first: dict[Hashable, int] = {}
    last: dict[Hashable, int] = {}
    for time, used in enumerate(moments):
        for name in used:
            first.setdefault(name, time)
            last[name] = time
    return {name: (2 << last[name]) - (1 << first[name]) for name in first}


def _share(
    wanted: Mapping[Hashable, Storage],
    lives: Mapping[Hashable, int],
    exact: Container[Hashable],
    numbers: dict[Hashable, int],
    buffers: list[Storage],
) -> None:
    """Add to `buffers`, and to their `numbers`, as few as serve all that are `wanted`."""
    busy: dict[int, int] = {}
    for name in sorted(wanted, key=lambda name: -wanted[name].height):
        storage, life = wanted[name], lives[name]
        free = (n for n in reversed(busy) if not busy[n] & life)
        fits = (n for n in free if buffers[n] == storage or (name not in exact and _is_alike(buffers[n], storage)))
        numbers[name] = number = next(fits, len(buffers))
        if number == len(buffers):
            buffers.append(storage)
        busy[number] = busy.get(number, 0) | life


def _is_alike(a: Storage, b: Storage) -> bool:
    return (a.dtype, a.width, a.layers) == (b.dtype, b.width, b.layers)


def _level(scratches: Sequence[Sequence[Storage]]) -> list[list[Storage]]:
    """Raise each set of equal buffers to the height of the tallest set like it, so that one set serves all."""
    sets = [[(storage._replace(height=0), own.count(storage)) for storage in own] for own in scratches]
    tallest: dict[Hashable, Storage] = {}
    for kind, storage in sorted(zip(chain(*sets), chain(*scratches), strict=True), key=lambda pair: pair[1].height):
        tallest[kind] = storage
    return [[tallest[kind] for kind in kinds] for kinds in sets]


def _storage(value: Value, target: Target) -> Storage:
    assert value.layout is not None
    try:
        return target.storage(value.dtype, value.layout.quads)
    except LimitError as error:
        raise value.too_large(error) from None
