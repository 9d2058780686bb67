"""Plans kept on disk, so that a later start skips generating them.

An entry is gzipped JSON, named by a digest of the graph, the target, the driver and our own source
files. Anything wrong with an entry or the folder only means that the plan is generated again.
"""

import contextlib
import gzip
import hashlib
import json
import os
import sys
import tempfile
import time
import weakref
import zlib
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from twinshade import backends, compiler, shared
from twinshade.compiler import Graph, compile_graph
from twinshade.runtime import settings
from twinshade.shared import dtypes
from twinshade.shared.contract.device import Device
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Launch, Plan, Result, Storage
from twinshade.shared.contract.uniforms import Field
from twinshade.shared.definitions.op import Definition
from twinshade.shared.expressions import rewrite
from twinshade.shared.expressions.expr import Expr

FORMAT = 1
_SUFFIX = ".plan.gz"
_FEW_STEPS = 24  # a smaller graph is generated about as fast as it is looked up
_WORTH_SECONDS = 0.05  # a tenth of it for constants, which a start computes in several plans

_digests: weakref.WeakKeyDictionary[Definition, str] = weakref.WeakKeyDictionary()


def folder() -> Path | None:
    """TWINSHADE_CACHE, or the platform's place for caches. "off" means none."""
    chosen = os.environ.get("TWINSHADE_CACHE", "").strip()
    if chosen:
        return None if chosen.lower() == "off" else Path(os.path.expanduser(chosen))
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME") or usual
    return Path(os.path.expanduser(base), "twinshade")


def plan_for(graph: Graph, device: Device) -> Plan:
    place = folder()
    if place is None or (len(graph.steps) < _FEW_STEPS and not graph.once) or device.info.backend == "cpu":
        return compile_graph(graph, device.target)
    key = _key(graph, device)
    path = place / f"{key}{_SUFFIX}"
    with contextlib.suppress(OSError, EOFError, zlib.error, ValueError, LookupError, TypeError):
        entry = json.loads(gzip.decompress(path.read_bytes()))
        if (entry["format"], entry["key"]) == (FORMAT, key):
            plan = _from_data(entry["plan"])
            with contextlib.suppress(OSError):
                path.touch()
            return plan
    start = time.perf_counter()
    plan = compile_graph(graph, device.target, device.expect)
    if time.perf_counter() - start > _WORTH_SECONDS / (10 if graph.once else 1):
        with contextlib.suppress(OSError):
            _store(path, {"format": FORMAT, "key": key, "plan": _to_data(plan)})
    return plan


@cache
def _generator_stamp() -> list[tuple[str, int, int]]:
    """Changes whenever the code that generates plans does."""
    roots = [Path(package.__path__[0]) for package in (shared, backends, compiler)]
    files = sorted(path for root in roots for path in root.rglob("*.py"))
    return [(path.name, (status := path.stat()).st_size, status.st_mtime_ns) for path in files]


def _key(graph: Graph, device: Device) -> str:
    steps = [(_digest(source) if isinstance(source, Definition) else source, inputs) for source, inputs in graph.steps]
    whole = (_generator_stamp(), device.info, device.target, steps, graph[1:])
    return hashlib.sha256(repr(whole).encode()).hexdigest()


def _digest(definition: Definition) -> str:
    """The same in every process for the same definition, whoever wrote the op."""
    if definition not in _digests:
        fold = definition.fold
        parts = [definition.index, definition.roots, definition.factors]
        parts += [fold.starts, fold.merged, fold.totals] if fold else []
        numbers: dict[Expr, int] = {}
        rows: list[Any] = [definition.name, definition.spec, definition.extent, definition.labels]
        for x in rewrite.walk((x for part in parts for x in part), lambda x: (*_bound_by(x), *x.args)):
            numbers[x] = len(numbers)
            value = x.value[0] if x.kind == "var" else None if x.kind == "loop" else x.value
            rows.append((x.kind, x.dtype.char, value, x.lo, x.hi, [numbers[arg] for arg in (*_bound_by(x), *x.args)]))
        rows.append([[numbers[x] for x in part] for part in parts])
        _digests[definition] = hashlib.sha256(repr(rows).encode()).hexdigest()
    return _digests[definition]


def _bound_by(x: Expr) -> tuple[Expr, ...]:
    return x.value if x.kind == "loop" else ()


def _store(path: Path, entry: dict[str, Any]) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, temporary = tempfile.mkstemp(_SUFFIX, "partial-", path.parent)
    try:
        with open(handle, "wb") as file:
            file.write(gzip.compress(json.dumps(entry).encode(), compresslevel=1))
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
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
        "buffers": [(storage.dtype.name, storage.width, storage.height) for storage in plan.buffers],
        "launches": [(x.ops, x.schedule, sources[x.source], x.grid, x.reads, x.writes) for x in plan.launches],
        "uniforms": [[(f.name, f.dtype.name, f.value, f.scalar) for f in x.uniforms] for x in plan.launches],
        "long": [number for number, x in enumerate(plan.launches) if x.is_long],
        "results": [x and (x.buffer, x.layout.shape, x.layout.tile) for x in plan.results],
    }


def _from_data(data: dict[str, Any]) -> Plan:
    named = {dtype.name: dtype for dtype in dtypes.ALL}
    launches = []
    for (ops, schedule, source, grid, reads, writes), fields in zip(data["launches"], data["uniforms"], strict=True):
        launch = Launch(tuple(ops), schedule, data["sources"][source], tuple(grid), tuple(reads), tuple(writes))
        launches.append(
            replace(launch, uniforms=tuple(Field(name, named[dtype], *rest) for name, dtype, *rest in fields))
        )
    for number in data["long"]:
        launches[number] = replace(launches[number], is_long=True)
    buffers = tuple(Storage(named[dtype], width, height) for dtype, width, height in data["buffers"])
    results = tuple(x and Result(x[0], Layout(tuple(x[1]), tuple(x[2]))) for x in data["results"])
    return Plan(data["backend"], data["inputs"], buffers, tuple(launches), results)
