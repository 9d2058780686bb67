"""Gives every stored value a buffer, shared among values that are never alive together."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import chain

from twinshade.shared.contract.plan import Generated, Launch, Plan, Result, Storage, Target
from twinshade.shared.errors import LimitError

from .values import Value

Stage = tuple[Value, list[Value], Generated]  # a kernel's output, inputs and launches


def assemble(
    inputs: Sequence[Value],
    stages: Sequence[Stage],
    outputs: Sequence[Value],
    spares: Sequence[Value],
    target: Target,
) -> Plan:
    stages = _needed(stages, outputs)
    stored = {root for root, _, _ in stages}
    results = [*outputs, *(v if v in stored and v.is_row_major(v.order) else None for v in spares)]
    # Inputs and results belong to the caller, so each has a buffer to itself.
    own = list(dict.fromkeys([*inputs, *(value for value in results if value)]))
    numbers: dict[Hashable, int] = {value: number for number, value in enumerate(own)}
    buffers = [_storage(value, target) for value in own]

    launches: list[tuple[Launch, list[Hashable]]] = []
    temporaries: dict[Hashable, Storage] = {}
    for (root, sources, generated), storages in zip(stages, _level([g.scratch for _, _, g in stages]), strict=True):
        scratch = {(root, number): storage for number, storage in enumerate(storages)}
        temporaries.update(scratch.items())
        if root not in numbers:
            temporaries[root] = _storage(root, target)
        launches += [(launch, [*sources, root, *scratch]) for launch in generated.launches]

    first: dict[Hashable, int] = {}
    last: dict[Hashable, int] = {}
    for time, (launch, names) in enumerate(launches):
        for number in (*launch.reads, *launch.writes):
            first.setdefault(names[number], time)
            last[names[number]] = time
    busy: dict[int, int] = {}  # for each shared buffer, a bit for every launch during which it is taken
    for name in sorted(temporaries, key=lambda name: -temporaries[name].height):
        storage, life = temporaries[name], (2 << last[name]) - (1 << first[name])
        alike = 2 if isinstance(name, Value) else 3  # render targets of one draw need the same height too
        fits = (n for n in reversed(busy) if not busy[n] & life and buffers[n][:alike] == storage[:alike])
        numbers[name] = number = next(fits, len(buffers))
        if number == len(buffers):
            buffers.append(storage)
        busy[number] = busy.get(number, 0) | life

    def renumber(launch: Launch, names: list[Hashable]) -> Launch:
        reads, writes = (tuple(numbers[names[n]] for n in side) for side in (launch.reads, launch.writes))
        return replace(launch, reads=reads, writes=writes)

    placed = tuple(Result(numbers[value], value.layout) if value and value.layout else None for value in results)
    return Plan(target.backend, len(inputs), tuple(buffers), tuple(renumber(*pair) for pair in launches), placed)


def _level(scratches: Sequence[Sequence[Storage]]) -> list[list[Storage]]:
    """Raise each set of equal buffers to the height of the tallest set like it, so that one set serves all."""
    sets = [[(storage.dtype, storage.width, own.count(storage)) for storage in own] for own in scratches]
    tallest: dict[Hashable, Storage] = {}
    for kind, storage in sorted(zip(chain(*sets), chain(*scratches), strict=True), key=lambda pair: pair[1].height):
        tallest[kind] = storage
    return [[tallest[kind] for kind in kinds] for kinds in sets]


def _needed(stages: Sequence[Stage], outputs: Sequence[Value]) -> list[Stage]:
    """Drop the kernels whose only readers were simplified away."""
    wanted, kept = set(outputs), []
    for stage in reversed(stages):
        if stage[0] in wanted:
            wanted.update(stage[1])
            kept.append(stage)
    return kept[::-1]


def _storage(value: Value, target: Target) -> Storage:
    assert value.layout is not None
    try:
        return target.storage(value.dtype, value.layout.quads)
    except LimitError as error:
        raise value.too_large(error) from None
