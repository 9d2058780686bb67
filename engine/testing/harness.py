"""Running one function on every backend, and finding where the results part."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from twinshade import backends as registry
from twinshade.core import trees
from twinshade.core.arrays import Array, compute
from twinshade.core.context import Tape
from twinshade.core.ops import Call, Record, recording
from twinshade.core.options import numbers
from twinshade.runtime.choice import Choice, backend_name, choose, choosing
from twinshade.shared.contract.device import DeviceInfo
from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import ArgumentError, BackendError, LimitError, TraceError
from twinshade.transforms.given import call_with_arrays, check_callable, snapshot

from .compare import Difference, compare

Compare = Callable[[HostArray, HostArray], Difference]


@dataclass(frozen=True)
class Divergence:
    """The first op whose result differs from the reference's. `node` names its place in a model."""

    op: str
    number: int
    node: str
    difference: Difference

    def __str__(self) -> str:
        node = f" in node {self.node!r}" if self.node else ""
        return f"first diverges at op {self.number}, {self.op}{node}: {self.difference}"


@dataclass
class BackendResult:
    """One backend's `outputs` and their `differences` from the reference's, or the `error` that stopped it."""

    device: DeviceInfo | None = None
    outputs: list[HostArray] = field(default_factory=list, repr=False)
    differences: list[Difference] = field(default_factory=list)
    divergence: Divergence | None = None
    error: str = ""

    @property
    def ok(self) -> bool:
        return not self.error and all(difference.ok for difference in self.differences)


@dataclass
class ParityReport:
    """`results` by backend, each compared with that of the backend `reference`. Print it."""

    reference: str
    results: dict[str, BackendResult]

    @property
    def ok(self) -> bool:
        return all(result.ok for result in self.results.values())

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = [f"parity: {'ok' if self.ok else 'MISMATCH'}"]
        for name, result in self.results.items():
            role = ", the reference" if name == self.reference and not result.error else ""
            lines.append(f"  {result.device or name}{role}")
            if result.error:
                lines.append(f"    did not run: {result.error}")
            for number, difference in enumerate(result.differences):
                lines.append(f"    output {number}: {'ok' if difference.ok else 'DIFFERS'}, {difference}")
            if result.divergence:
                lines.append(f"    {result.divergence}")
            elif not result.ok and not result.error:
                lines.append("    each op agrees when run alone: they part in fusion, or outside our ops")
        return "\n".join(lines)


class _Run(NamedTuple):
    choice: Choice
    tape: Tape


def _run(fn: Callable[..., Any], args: Sequence[Any], choice: Choice, result: BackendResult) -> _Run:
    result.device = choice.runtime().device.info
    with choosing(choice), recording(opens_jit=False) as tape:
        leaves = [leaf for leaf in trees.flatten(call_with_arrays(fn, args, {}))[0] if leaf is not None]
        compute(leaves)
        result.outputs = [np.array(leaf) for leaf in leaves]
    if any(output.dtype.kind not in "biufc" for output in result.outputs) or not leaves:
        raise ArgumentError("parity: the function must return arrays or numbers, alone or in lists, tuples or dicts")
    return _Run(choice, tape)


def _results(run: _Run) -> Iterator[tuple[str, str, Array]]:
    """Each with the name of the op or loop that made it, and its place in a model."""
    for entry in run.tape:
        steps = [entry]
        if callable(entry):  # a jitted function, which ran as a whole
            with choosing(run.choice), recording() as steps:
                entry()
        for step in (step for step in steps if isinstance(step, Record | Call)):
            name = step.op.name if isinstance(step, Record) else step.routine.name
            yield from ((name, step.label, y) for y in step.outputs)


def _locate(run: _Run, reference: _Run, differ: Compare) -> Divergence | None:
    """Compute the ops of both runs one at a time, until a pair differs."""
    pairs = zip(_results(run), _results(reference), strict=False)
    for number, ((op, node, ours), (their_op, _, theirs)) in enumerate(pairs):
        if op != their_op:
            return Divergence(op, number, node, Difference(False, problem=f"the reference applies {their_op} here"))
        try:
            difference = differ(np.asarray(ours), np.asarray(theirs))
        except (LimitError, TraceError):  # too large to store unfused, or it has no value outside its loop
            continue
        if not difference.ok:
            return Divergence(op, number, node, difference)
    return None


def _tolerance(name: str, value: Any) -> Any:
    """None, a number, or an array that broadcasts with the results."""
    return None if value is None else np.array(numbers("parity", name, value, np.shape(value), least=0))


def parity(
    fn: Callable[..., Any],
    *args: Any,
    backends: Sequence[str] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    elementwise: bool = False,
) -> ParityReport:
    """Call `fn(*args)` once on each backend, and report how far the results are apart.

    Integers must be equal, and floats within `rtol` (1e-4) plus `atol` (1e-5) × max(1, the largest value),
    with NaN equal to NaN; the defaults are 1e-2 and 2e-3 for float16, and 1e-12 and 1e-13 for float64. With
    `elementwise`, `atol` is not scaled, and by default covers only denormals. The reference is cpu, or else the first
    of `backends`. A backend that cannot open fails the report.

    >>> ts.parity(lambda x: ts.pad(x, 1) * 2, np.ones((3, 3))).ok
    True
    """
    check_callable(fn, "parity")
    rtol, atol = _tolerance("rtol", rtol), _tolerance("atol", atol)
    is_one = isinstance(backends, str) or not isinstance(backends, Iterable)
    given = registry.NAMES if backends is None else [backends] if is_one else backends
    names = list(dict.fromkeys(backend_name(name, "parity", auto=False) for name in given))
    if not names:
        raise ArgumentError(f"parity: backends is empty; name some of {', '.join(registry.NAMES)}")
    args = snapshot(getattr(fn, "_for_jit", list)(args))  # a model may keep its inputs wide
    compute([leaf for leaf in trees.flatten(args)[0] if type(leaf) is Array])
    results, runs = {name: BackendResult() for name in names}, {}
    for name, result in results.items():
        try:
            runs[name] = _run(fn, args, choose(name, None, "parity"), result)
        except (BackendError, LimitError) as error:
            result.error = str(error)
    reference = "cpu" if "cpu" in runs else next(iter(runs), names[0])

    def differ(got: HostArray, want: HostArray) -> Difference:
        return compare(got, want, rtol, atol, elementwise=elementwise)

    wanted = results[reference].outputs
    for name in runs.keys() - {reference}:
        result = results[name]
        if len(result.outputs) != len(wanted):
            result.differences = [Difference(False, problem=f"{len(result.outputs)} outputs instead of {len(wanted)}")]
        else:
            result.differences = list(map(differ, result.outputs, wanted))
        if not result.ok:
            result.divergence = _locate(runs[name], runs[reference], differ)
    return ParityReport(reference, results)


def assert_parity(
    fn: Callable[..., Any],
    *args: Any,
    backends: Sequence[str] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    elementwise: bool = False,
) -> ParityReport:
    """As `ts.parity`, but raises AssertionError with the report unless it is ok.

    >>> ts.testing.assert_parity(ts.argmax, np.arange(5)).ok
    True
    """
    __tracebackhide__ = True
    report = parity(fn, *args, backends=backends, rtol=rtol, atol=atol, elementwise=elementwise)
    if not report.ok:
        raise AssertionError(str(report))
    return report
