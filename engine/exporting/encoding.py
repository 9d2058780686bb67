"""Plans and tensors as the records of the exported format."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from twinshade import backends
from twinshade.compiler import compile_graph
from twinshade.core.evaluation import read
from twinshade.shared.contract import uniforms
from twinshade.shared.contract.plan import Launch, Plan, Repeat, Storage, program_key
from twinshade.shared.dtypes import HostArray, exact
from twinshade.shared.errors import LimitError
from twinshade.shared.formulas import Formula, Length
from twinshade.shared.shapes import ceil_div

from .capture import Capture
from .signature import Signature, Tensor

# The files of plans, each with its backend and the function that gives its target.
PLANS = {
    "webgpu.json": ("webgpu", "portable_target"),
    "webgl.json": ("webgl", "portable_target"),
    "llvmpipe.json": ("webgl", "llvmpipe_target"),
}
# What to ask for, in turn, when a standard's guarantees are too little.
_WIDER = {"webgpu": [{"buffer_bytes": 2**29}], "webgl": [{"texture_side": side} for side in (4096, 8192, 16384)]}

Record = dict[str, Any]


class Archive(bytearray):
    """Arrays end to end, little-endian, each padded to a multiple of 16 bytes. Equal ones are stored once."""

    def __init__(self) -> None:
        self._spans: dict[tuple[str, bytes], list[int]] = {}

    def add(self, array: HostArray) -> list[int]:
        """Returns the array's offset and length, in bytes."""
        content = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
        key = array.dtype.name, hashlib.sha256(content).digest()
        if key not in self._spans:
            self._spans[key] = [len(self), len(content)]
            self += content
            self += bytes(-len(self) % 16)
        return self._spans[key]


def manifest_record(signature: Signature, captures: Sequence[Capture], weights: Archive, example: Archive) -> Record:
    first = captures[0]
    computed = [example.add(x) for x in first.example()]
    variants = [_variant_record(capture, list(signature.lengths), weights) for capture in captures]
    return {
        "lengths": [{"name": name, "min": x.least, "max": x.most} for name, x in signature.lengths.items()],
        "inputs": [_input_record(x, example) for x in signature.inputs(first.floats).values()],
        "outputs": [
            {"name": x.name, "dtype": x.dtype.name, "shape": _common_shape(captures, n), "example": computed[n]}
            for n, x in enumerate(first.outputs)
        ],
        "state": [
            {"name": x.name, "dtype": x.dtype.name, "shape": x.shape, "example": after}
            | {"initial": weights.add(x.example) if x.example.view("u1").any() else None}
            for x, after in zip(signature.state, computed[len(first.outputs) :], strict=True)
        ],
        "variants": variants,
        "weightBytes": len(weights),
        "exampleBytes": len(example),
    }


def _input_record(x: Tensor, example: Archive) -> Record:
    record = {"name": x.name, "dtype": x.dtype.name, "shape": x.shape, "example": example.add(x.example)}
    if x.is_length:
        return record | {"length": x.lengths[0]}
    if x.lengths:
        return record | {"shape": [a or b for a, b in zip(x.lengths, x.shape, strict=True)], "exampleShape": x.shape}
    return record


def _common_shape(captures: Sequence[Capture], output: int) -> list[int | str | None]:
    """Each size is a number if it never varies, the name of a length if it always equals that, and else None."""

    def meanings(capture: Capture, axis: int) -> set[int | str]:
        shape, (ranges, names, _) = capture.outputs[output].shape, capture.domain
        if len(shape) != rank:
            return set()
        if isinstance(size := shape[axis], int):
            return {size, *(name for name, span in ranges.items() if span == (size, size))}
        return {name for n, name in enumerate(names) if size == Formula.of(Length(n, *ranges[name]))}

    rank = len(captures[0].outputs[output].shape)
    shared = (set.intersection(*(meanings(capture, axis) for capture in captures)) for axis in range(rank))
    return [min(found, key=lambda x: (isinstance(x, str), str(x)), default=None) for found in shared]


def _variant_record(capture: Capture, lengths: Sequence[str], weights: Archive) -> Record:
    return {
        "ranges": [capture.domain.ranges[name] for name in lengths],
        "guards": [[_formula_record(x.formula, capture), x.test] for x in capture.domain.guards],
        "operands": [capture.sources.get(node) or {"weights": weights.add(read(node))} for node in capture.arrays],
        "shapes": [[_formula_record(n, capture) for n in x.shape] for x in capture.outputs],
    }


def _formula_record(formula: int | Formula, capture: Capture) -> Any:
    """A trace numbers only the lengths that vary in it, and an export all of them."""
    if isinstance(formula, int):
        return formula

    def factor(x: Any) -> Any:
        if isinstance(x, Length):
            return {"length": list(capture.domain.ranges).index(capture.domain.names[x.number])}
        return {"floor": _formula_record(x.dividend, capture), "over": x.divisor}

    return [[coefficient, *map(factor, product)] for product, coefficient in formula]


def plans_record(signature: Signature, captures: Sequence[Capture], file: str) -> tuple[Record, list[str]]:
    """One of the files of `PLANS`, and what its loops read back."""
    backend, target = PLANS[file]
    plans, state, capabilities = _most_portable(signature, captures, getattr(backends.get(backend), target)())
    launches = [launch for plan in plans for launch in plan.launches]
    programs = {program_key(launch.source): launch.source for launch in launches}
    numbers = {key: number for number, key in enumerate(programs)}
    buffers = [*state, *(storage for plan in plans for storage in plan.buffers)]
    if backend == "webgpu":
        limits = {"maxBufferSize": max((storage.nbytes for storage in buffers), default=0)}
        record: Record = {"limits": limits, "window": capabilities.binding_bytes}
    else:
        side = max((max(storage.width, storage.height) for storage in buffers), default=0)
        targets = max((*(len(launch.writes) for launch in launches), *(x.layers for x in buffers)), default=0)
        record = {"limits": {"MAX_TEXTURE_SIZE": side, "MAX_DRAW_BUFFERS": targets}}
    starts = accumulate((len(plan.launches) for plan in plans), initial=0)
    record |= {
        "programs": list(programs.values()),
        "launches": [_launch_record(x, numbers[program_key(x.source)]) for x in launches],
        "state": [_storage_record(storage, backend) for storage in state],
        "variants": [_plan_record(*each) for each in zip(plans, captures, starts, strict=False)],
    }
    return record, max((list(_read_backs(plan.loops)) for plan in plans), key=len)


def _most_portable(
    signature: Signature, captures: Sequence[Capture], portable: Any
) -> tuple[list[Plan], list[Storage], Any]:
    """The plans and the state's storage for the least capabilities that suffice for all, and those."""
    for wider in [{}, *_WIDER[portable.backend]]:
        target = replace(portable, capabilities=replace(portable.capabilities, **wider))
        try:
            state = [target.storage(exact(x.example.dtype), ceil_div(x.example.size, 4) or 1) for x in signature.state]
            return [compile_graph(capture.graph, target) for capture in captures], state, target.capabilities
        except LimitError as error:
            problem = error
    raise LimitError(f"export: too large for a browser's {portable.backend}: {problem}")


def _plan_record(plan: Plan, capture: Capture, start: int) -> Record:
    results = [None if number is None else plan.results[number] for number in capture.results()]
    given = [capture.sources[node] if node.abstract and node.size else node.word or 0 for node in capture.scalars]
    return {
        "buffers": [_storage_record(storage, plan.backend) for storage in plan.buffers],
        "scalars": [*given, *(0 if x is None else {"formula": _formula_record(x, capture)} for x in plan.derived)],
        "steps": _steps(0, len(plan.launches), plan.loops, start),
        "results": [result and {"buffer": result.buffer, **result.layout._asdict()} for result in results],
    }


def _storage_record(storage: Storage, backend: str) -> Any:
    if backend == "webgpu":
        return storage.nbytes
    record = {"dtype": storage.dtype.name, "width": storage.width, "height": storage.height}
    return record | ({"layers": storage.layers} if storage.layers > 1 else {})


def _steps(first: int, end: int, loops: Sequence[Repeat], start: int) -> list[Any]:
    """Launches by their numbers in the file, in which the plan's begin at `start`, and the loops among them."""
    steps: list[Any] = []
    for loop in loops:
        steps += range(start + first, start + loop.first)
        count = {"buffer": loop.stored_count} if loop.count is None else {"scalar": loop.count}
        body, first = _steps(loop.first, loop.end, loop.inner, start), loop.end
        steps.append(
            {"count": count, "condition": loop.condition, "counter": loop.counter, "swaps": loop.swaps, "steps": body}
        )
    return [*steps, *range(start + first, start + end)]


def _read_backs(loops: Sequence[Repeat]) -> Iterator[str]:
    for loop in loops:
        yield from (kind for kind, n in (("count", loop.stored_count), ("condition", loop.condition)) if n is not None)
        yield from _read_backs(loop.inner)


def _launch_record(launch: Launch, program: int) -> Record:
    words: list[Any] = uniforms.pack(launch.uniforms)
    for place, field in enumerate(launch.uniforms):
        if field.scalar is not None:
            words[place] = {"scalar": field.scalar}
    record = {"program": program, "grid": launch.grid, "reads": launch.reads, "writes": launch.writes}
    optional = {"points": launch.points, "share": round(launch.share, 4)}
    return record | {"uniforms": words} | {name: value for name, value in optional.items() if value}
