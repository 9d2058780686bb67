"""A device whose blocks are NumPy arrays and whose programs are the kernels themselves."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from twinshade.shared.contract.device import Device, DeviceInfo
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Generated, Launch, Plan, Reduction, Storage, Target, bucket
from twinshade.shared.contract.uniforms import Field
from twinshade.shared.definitions.composites import Ordering
from twinshade.shared.definitions.op import Definition, identifier
from twinshade.shared.dtypes import INT32, UINT32, DType, HostArray
from twinshade.shared.errors import OutOfMemoryError
from twinshade.shared.expressions.expr import limit_of
from twinshade.shared.shapes import ceil_div

from .evaluate import run_kernel


def listing(kernel: Kernel) -> str:
    """The kernel's expressions, one to a line."""
    lines, names = [f"# {', '.join(map(identifier, kernel.ops))}"], {}
    for x in kernel.expressions:
        names[x] = f"v{len(lines)}" if x.args else repr(x)
        if x.args:
            detail = [] if x.value is None else [repr(x.value)]
            lines.append(f"{names[x]} = {x.kind}({', '.join([*(names[arg] for arg in x.args), *detail])})")
    for fold in kernel.folds:
        lines.append(f"{fold.totals} = fold({', '.join(names[term] for term in fold.terms)}) over {kernel.axis}")
    where = list(kernel.index) if kernel.place is None else f"[{names[kernel.place]}]"
    return "\n".join([*lines, *(f"result{n or ''}{where} = {names[x]}" for n, (_, x) in enumerate(kernel.outputs)), ""])


@dataclass(frozen=True)
class CPUTarget(Target):
    backend = "cpu"
    tiles_wide = True

    def storage(self, dtype: DType, quads: int) -> Storage:
        return Storage(UINT32, 1, bucket(ceil_div(quads * dtype.itemsize, 4)))

    def offers(self, composite: Definition) -> bool:
        return isinstance(composite.composite, Ordering)

    def chunk(self, reduction: Reduction) -> int:
        return 2**20

    def generate(self, kernel: Kernel, once: bool, schedule: Hashable = None) -> Generated:
        count = len(kernel.inputs)
        scalars = {x.value.number: x for x in kernel.expressions if x.kind == "uniform"}
        fields = tuple(Field(str(number), x.dtype, scalar=number) for number, x in scalars.items())
        counters = [*kernel.index, *(x.value[0] for x in kernel.expressions if x.kind == "loop")]
        formulas = [x.value for x in kernel.expressions if x.kind == "length"]
        formulas += map(limit_of, counters if kernel.axis is None else [*counters, kernel.axis])
        fields += tuple(Field("length", INT32, formula=x) for x in dict.fromkeys(formulas) if x is not None)
        writes = tuple(range(count, count + len(kernel.outputs)))
        launch = Launch(kernel.ops, "numpy", listing(kernel), (), tuple(range(count)), writes, fields, kernel)
        return Generated(kernel.into or Layout.flat(kernel.size), (launch,))


class Block:
    __slots__ = ("memory",)

    def __init__(self, nbytes: int) -> None:
        self.memory = np.empty(nbytes, np.uint8)

    def view(self, dtype: DType, count: int) -> HostArray:
        return self.memory.view(dtype)[:count]


class CPUDevice(Device):
    def __init__(self, info: DeviceInfo) -> None:
        self.info, self.target = info, CPUTarget()

    def allocate(self, storage: Storage) -> Block:
        try:
            return Block(storage.nbytes)
        except MemoryError:
            raise OutOfMemoryError(f"cpu: no room for {storage.nbytes:,} bytes") from None

    def free(self, blocks: Sequence[Block]) -> None:
        """Dropping a block frees it."""

    def write(self, block: Block, data: HostArray) -> None:
        np.copyto(block.view(data.dtype, data.size), data)

    def read(self, block: Block, dtype: DType, count: int) -> HostArray:
        return block.view(dtype, count).copy()

    def wait(self) -> None:
        """Work is done by the time `run` returns."""

    def load(self, plan: Plan) -> Plan:
        return plan

    def forget_programs(self) -> None:
        """Nothing is compiled."""

    def run(self, loaded: Plan, blocks: tuple[Block, ...], scalars: Sequence[int], timed: bool) -> list[float]:
        def launch_one(launch: Launch) -> None:
            kernel = launch.kernel
            assert kernel is not None
            inputs = [blocks[n].view(x.dtype, x.layout.size) for n, x in zip(launch.reads, kernel.inputs, strict=True)]
            words = {f.formula or int(f.name): scalars[f.scalar] for f in launch.uniforms if f.scalar is not None}
            size = kernel.size if kernel.into is None else kernel.into.quads * 4
            outputs = [blocks[n].view(x[0], size) for n, x in zip(launch.writes, kernel.outputs, strict=True)]
            run_kernel(kernel, inputs, words, outputs)
            self.progress += 1

        self.progress = 0
        with np.errstate(all="ignore"):
            return [self.clock(lambda launch=launch: launch_one(launch)) for launch in loaded.launches]  # type: ignore[misc]
