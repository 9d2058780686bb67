"""Running an op that we lack in PyTorch, on the host, where the user has asked for that."""

import time
from functools import reduce
from typing import Any

import numpy as np

from twinshade.core import trees
from twinshade.core.arrays import Array
from twinshade.core.host import to_numpy
from twinshade.importers.files import optional_import
from twinshade.importers.limits import leave_trace
from twinshade.importers.pytorch.listing import Call
from twinshade.importers.values import is_known, known
from twinshade.runtime import profiling


def in_pytorch(call: Call, /, *arguments: Any, **keywords: Any) -> list[Any]:
    leave_trace("it runs in PyTorch")
    torch = optional_import("torch", "torch", f"running {call.op}", "torch")
    declared = iter(call.operand_dtypes)

    def as_tensor(x: Any) -> Any:
        if type(x) is not Array and not is_known(x):
            return x
        return torch.from_numpy(np.array(known(x))).to(getattr(torch, next(declared)))

    arguments, keywords = trees.map_leaves(as_tensor, (arguments, keywords))
    op, start = reduce(getattr, call.op.split("."), torch.ops), time.perf_counter()
    if any(given.name == "dtype" and given.kwarg_only for given in op._schema.arguments):
        keywords["dtype"] = getattr(torch, str(call.results[0].dtype))
    results = trees.flatten(op(*arguments, **keywords))[0]
    results = [to_numpy(x, call.op) if isinstance(x, torch.Tensor) else x for x in results]
    for profile in profiling.active.get():
        profile.add_transfer(f"{call.op} call", "pytorch", sum(getattr(x, "nbytes", 0) for x in results), start)
    return results
