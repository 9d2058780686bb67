"""Plans and tensors as the records of the exported format."""

from dataclasses import replace
from typing import Any

from twinshade import backends
from twinshade.compiler import Graph, compile_graph
from twinshade.shared.contract import uniforms
from twinshade.shared.contract.plan import Launch, Plan, program_key
from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import LimitError

from .capture import Capture, Tensor

BACKENDS = ("webgpu", "webgl")
# What to ask for, in turn, when a standard's guarantees are too little.
_WIDER = {"webgpu": [{"buffer_bytes": 2**29}], "webgl": [{"texture_side": side} for side in (4096, 8192, 16384)]}


class Archive(bytearray):
    """Arrays end to end, little-endian, each padded to a multiple of 16 bytes."""

    def add(self, array: HostArray) -> list[int]:
        """Returns the array's offset and length, in bytes."""
        offset = len(self)
        self += array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
        self += bytes(-len(self) % 16)
        return [offset, array.nbytes]


def tensor_record(tensor: Tensor) -> dict[str, Any]:
    return {"name": tensor.name, "dtype": tensor.dtype.name, "shape": tensor.shape}


def plan_record(capture: Capture, backend: str) -> dict[str, Any]:
    plan, capabilities = _most_portable(capture.graph, backend)
    programs = {program_key(launch.source): launch.source for launch in plan.launches}
    numbers = {key: number for number, key in enumerate(programs)}
    results = [None if number is None else plan.results[number] for number in capture.results()]
    record = {
        "programs": list(programs.values()),
        "launches": [_launch_record(x, numbers[program_key(x.source)], capture) for x in plan.launches],
        "results": [result and {"buffer": result.buffer, **result.layout._asdict()} for result in results],
    }
    if backend == "webgpu":
        sizes = [storage.nbytes for storage in plan.buffers]
        limits = {"maxBufferSize": max(sizes, default=0)}
        return {"limits": limits, "window": capabilities.binding_bytes, "buffers": sizes, **record}
    limits = {
        "MAX_TEXTURE_SIZE": max((max(storage.width, storage.height) for storage in plan.buffers), default=0),
        "MAX_DRAW_BUFFERS": max((len(launch.writes) for launch in plan.launches), default=0),
    }
    textures = [{"dtype": dtype.name, "width": width, "height": height} for dtype, width, height in plan.buffers]
    return {"limits": limits, "buffers": textures, **record}


def _most_portable(graph: Graph, backend: str) -> tuple[Plan, Any]:
    """The plan for the least capabilities that suffice, and those."""
    portable: Any = backends.get(backend).portable_target()
    for wider in [{}, *_WIDER[backend]]:
        capabilities = replace(portable.capabilities, **wider)
        try:
            return compile_graph(graph, replace(portable, capabilities=capabilities)), capabilities
        except LimitError as error:
            problem = error
    raise LimitError(f"export: too large for a browser's {backend}: {problem}")


def _launch_record(launch: Launch, program: int, capture: Capture) -> dict[str, Any]:
    words: list[Any] = uniforms.pack(launch.uniforms)
    for place, field in enumerate(launch.uniforms):
        if field.scalar is not None:
            words[place] = capture.scalar(field.scalar)
    return {"program": program, "grid": launch.grid, "reads": launch.reads, "writes": launch.writes, "uniforms": words}
