"""A listing as a program, with a step for each call.

A call is computed by the first of these that exists: the user's registered op, a lowering, or if the user allows it,
PyTorch itself. What has none is noted, so that all is refused at once.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.functions.packing import from_bytes
from twinshade.importers.arithmetic import convert
from twinshade.importers.draws import next_key
from twinshade.importers.parameters import Replaceable
from twinshade.importers.program import Program, TensorInfo
from twinshade.importers.pytorch import ops  # noqa: F401  (importing registers the lowerings)
from twinshade.importers.pytorch.fallback import in_pytorch
from twinshade.importers.pytorch.listing import CHECKS, Call, Listing, Made, Use, packet_of
from twinshade.importers.pytorch.lowering import (
    Lowering,
    as_tensor,
    computed_in,
    find_lowering,
    numpy_dtype,
    registered_for,
)
from twinshade.importers.registry import refuse_unsupported
from twinshade.importers.runner import Step
from twinshade.importers.values import Value, is_too_wide, known, on_device, size_of, stays_narrow
from twinshade.importers.widths import device_dtype, is_exact
from twinshade.shared.dtypes import HostArray

KEY = "%random key"  # one for a whole run, so that its random ops do not split it


def program_of(
    listing: Listing,
    fallback: bool = False,
    aliases: Mapping[str, str] | None = None,
    replaceable: Mapping[str, Replaceable] | None = None,
    updates: Mapping[str, str] | None = None,
    outputs: Sequence[TensorInfo] | None = None,
) -> Program:
    """`outputs` describes those of the listing, where more is known than their names."""
    builder = _Builder(fallback)
    steps = builder.steps(listing)
    other_way = ", or let PyTorch run them on the host with the option fallback=True"
    refuse_unsupported(builder.missing, other_way * all(map(_is_operator, builder.missing)))
    if any(KEY in step.inputs for step in steps):
        steps.append(Step(KEY, "key", [], [KEY], lambda: [next_key()], is_prelude=True))
    outputs = list(map(TensorInfo, listing.outputs)) if outputs is None else outputs
    declared = {x.name: numpy_dtype(x.dtype) for call in listing.calls for x in call.results if x.dtype}
    return Program("torch", listing.inputs, outputs, listing.weights, steps, declared, aliases, replaceable, updates)


def stay_bfloat16(host: HostArray) -> HostArray:
    """A weight that was widened from bfloat16, noted so that devices get its upper halves alone."""
    halves = (host.reshape(-1).view(np.uint32) >> 16).astype(np.uint16)
    return stays_narrow(host, partial(from_bytes, halves.view(np.uint8), "bfloat16", host.shape))


class _Builder:
    def __init__(self, fallback: bool) -> None:
        self.fallback, self.count = fallback, 0
        self.missing: list[str] = []

    def steps(self, listing: Listing) -> list[Step]:
        for name in listing.bfloat16:
            stay_bfloat16(listing.weights[name])
        steps = list(map(self._step, listing.calls))
        first = [KEY] * any(KEY in step.inputs for step in steps)
        first += [call.results[0].name for call in listing.calls if call.op in CHECKS]
        for name, value in listing.outputs.items():
            steps.append(Step(name, "output", [*first, value], [name], lambda *values: values[-1:], is_prelude=True))
        return steps

    def _step(self, call: Call) -> Step:
        self.count += 1
        arguments = _replaced((call.arguments, call.keywords), Listing, self._body)
        lowering = self._lowering(call)
        uses = list(_found(arguments, Use))
        inputs = [use.name for use in uses] + [KEY] * ("key" in lowering.filled)
        run = partial(_run, lowering, arguments, uses, call.results, self.count)
        return Step(call.name, packet_of(call.op).removeprefix("aten."), inputs, [x.name for x in call.results], run)

    def _body(self, listing: Listing) -> Program:
        program = Program(
            "torch", listing.inputs, list(map(TensorInfo, listing.outputs)), listing.weights, self.steps(listing)
        )
        self.missing += ["random ops in a branch or loop"] * (KEY in program.captures)
        return program

    def _lowering(self, call: Call) -> Lowering:
        if own := registered_for(call.op):
            return Lowering(own, "device", ())
        lowering = find_lowering(call.op)
        if lowering and lowering.takes(call.arguments, call.keywords):
            return lowering
        if not self.fallback or not _is_operator(call.op):
            self.missing.append(call.op.removesuffix(".default"))
        return Lowering(partial(in_pytorch, call), "either", ())


def _is_operator(op: str) -> bool:
    """Whether PyTorch could run it from a listing's arguments."""
    return bool(re.fullmatch(r"(?!python\.|higher_order\.)[\w.]+", op))


def _found(item: Any, kind: type) -> Iterator[Any]:
    if type(item) is kind:
        yield item
    elif type(item) in (list, tuple, dict):
        for part in item.values() if type(item) is dict else item:
            yield from _found(part, kind)


def _replaced(item: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    if type(item) is dict:
        return {key: _replaced(part, kind, change) for key, part in item.items()}
    if type(item) in (list, tuple):
        return type(item)([_replaced(part, kind, change) for part in item])
    return change(item) if type(item) is kind else item


def _run(
    lowering: Lowering, template: Any, uses: Sequence[Use], results: Sequence[Made], number: int, *values: Value
) -> list[Value]:
    dtype = numpy_dtype(results[0].dtype) if results and results[0].dtype else None
    dtype = device_dtype(dtype) if dtype is not None and is_exact.get() else dtype
    is_wide = lowering.tensors == "either" and any(map(is_too_wide, values))

    def given(use: Use, value: Value) -> Any:
        if lowering.tensors == "values" and (type(value) is Array or not use.is_number):
            return value
        if use.is_number or is_wide:
            return size_of(value) if use.is_number else known(value)
        x = on_device(value)
        if lowering.tensors == "promoted" and dtype is not None:
            return computed_in(x, dtype)
        return x[None] if lowering.tensors == "lifted" and not x.ndim else x

    converted = map(given, uses, values)
    arguments, keywords = _replaced(template, Use, lambda _: next(converted))
    if "dtype" in lowering.filled:
        keywords["dtype"] = dtype
    if "rank" in lowering.filled:
        keywords["rank"] = results[0].rank
    if "key" in lowering.filled:
        keywords["key"] = ts.random.fold_in(on_device(values[-1]), number)
    if "used" in lowering.filled:
        keywords["used"] = [bool(made.name) for made in results]
    returned = lowering.function(*arguments, **keywords)
    return list(map(_as_declared, results, returned if isinstance(returned, tuple | list) else [returned]))


def _as_declared(made: Made, value: Value) -> Value:
    if value is None or not made.name:
        return None
    if made.dtype is None:
        return value if type(value) is Array else as_tensor(value)
    if value.ndim and not made.rank:
        value = value.reshape(())
    dtype = numpy_dtype(made.dtype)
    return value if type(value) is Array and value.dtype is device_dtype(dtype) else convert(value, dtype)
