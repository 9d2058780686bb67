"""Plans kept on disk, so that a later start skips generating them.

An entry is gzipped JSON, named by a digest of the graph, the target, the driver, the tuner's winners
and our own source files. Anything wrong with an entry or the folder only means that the plan is generated again.
"""

import contextlib
import gzip
import json
import time
import zlib
from functools import cache, partial
from pathlib import Path
from typing import Any

from twinshade import backends, compiler, shared
from twinshade.compiler import Carried, Graph, compile_graph
from twinshade.runtime import digests, settings
from twinshade.runtime.cache_folder import folder, replace_file
from twinshade.runtime.winners import Winners
from twinshade.shared import dtypes
from twinshade.shared.contract.device import Device
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Launch, Plan, Repeat, Result, Storage
from twinshade.shared.contract.uniforms import Field
from twinshade.shared.formulas import Formula

FORMAT = 2
_SUFFIX = ".plan.gz"
_FEW_STEPS = 24  # a smaller graph is generated about as fast as it is looked up
_WORTH_SECONDS = 0.05  # a tenth of it for constants, which a start computes in several plans


def plan_for(graph: Graph, device: Device, winners: Winners) -> Plan:
    place = folder()
    choose = partial(winners.choose, target=device.target, once=graph.once)
    is_small = _count(graph) < _FEW_STEPS and not graph.once
    if is_small or device.info.backend == "cpu" or winners.met is not None:
        return compile_graph(graph, device.target, choose=choose)
    if place is None:
        return compile_graph(graph, device.target, device.expect, choose)
    key = digests.digest(_generator_stamp(), device.info, device.target, winners.known, digests.of_graph(graph))
    path = place / f"{key}{_SUFFIX}"
    with contextlib.suppress(OSError, EOFError, zlib.error, ValueError, LookupError, TypeError):
        entry = json.loads(gzip.decompress(path.read_bytes()))
        if (entry["format"], entry["key"]) == (FORMAT, key):
            plan = _from_data(entry["plan"])
            with contextlib.suppress(OSError):
                path.touch()
            return plan
    start = time.perf_counter()
    plan = compile_graph(graph, device.target, device.expect, choose)
    if time.perf_counter() - start > _WORTH_SECONDS / (10 if graph.once else 1):
        with contextlib.suppress(OSError):
            _store(path, {"format": FORMAT, "key": key, "plan": _to_data(plan)})
    return plan


def _count(graph: Graph) -> int:
    """Of its steps, with those in the bodies of its loops."""
    bodies = {id(step.loop): step.loop.body for step, _ in graph.steps if isinstance(step, Carried)}
    return len(graph.steps) + sum(map(_count, bodies.values()))


@cache
def _generator_stamp() -> list[tuple[str, int, int]]:
    """Changes whenever the code that generates plans does."""
    roots = [Path(package.__path__[0]) for package in (shared, backends, compiler)]
    files = sorted(path for root in roots for path in root.rglob("*.py"))
    return [(path.name, (status := path.stat()).st_size, status.st_mtime_ns) for path in files]


def _store(path: Path, entry: dict[str, Any]) -> None:
    replace_file(path, gzip.compress(json.dumps(entry).encode(), compresslevel=1))
    room = settings.current.disk_bytes
    entries = [(other.stat(), other) for other in path.parent.glob(f"*{_SUFFIX}")]
    for status, other in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        room -= status.st_size
        if room < 0:
            other.unlink()


def _to_data(plan: Plan) -> dict[str, Any]:
    sources = {source: number for number, source in enumerate(dict.fromkeys(x.source for x in plan.launches))}
    return {
        "backend": plan.backend,
        "inputs": plan.inputs,
        "sources": list(sources),
        "buffers": [(storage.dtype.name, *storage[1:]) for storage in plan.buffers],
        "launches": [
            (sources[x.source], x.schedule, x.share, x.points, x.ops, x.grid, x.reads, x.writes) for x in plan.launches
        ],
        "uniforms": [[(f.name, f.dtype.name, f.value, f.scalar) for f in x.uniforms] for x in plan.launches],
        "derived": plan.derived,
        "loops": plan.loops,
        "results": [x and (x.buffer, x.layout.shape, x.layout.tile) for x in plan.results],
    }


def _from_data(data: dict[str, Any]) -> Plan:
    named = {dtype.name: dtype for dtype in (*dtypes.ALL, *dtypes.WIDE)}
    launches = []
    for (source, schedule, share, points, *lists), rows in zip(data["launches"], data["uniforms"], strict=True):
        ops, grid, reads, writes = map(tuple, lists)
        fields = tuple(Field(name, named[dtype], *rest) for name, dtype, *rest in rows)
        launches.append(
            Launch(ops, schedule, data["sources"][source], grid, reads, writes, fields, None, share, points)
        )
    buffers = tuple(Storage(named[dtype], *sizes) for dtype, *sizes in data["buffers"])
    results = tuple(x and Result(x[0], Layout(tuple(x[1]), tuple(x[2]))) for x in data["results"])
    derived = tuple(None if x is None else Formula.from_lists(x) for x in data["derived"])
    return Plan(data["backend"], data["inputs"], buffers, tuple(launches), results, derived, _loops(data["loops"]))


def _loops(data: list[Any]) -> tuple[Repeat, ...]:
    return tuple(Repeat(*numbers, tuple(map(tuple, swaps)), _loops(inner)) for *numbers, swaps, inner in data)  # type: ignore[call-arg]
