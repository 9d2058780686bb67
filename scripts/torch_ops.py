"""Runs PyTorch's own samples of its ops through `ts.from_torch`, and prints docs/pytorch-ops.md from what happens.

An entry's samples are traced together, as one module. It exits with an error if any result is wrong.
"""

import argparse
import logging
import random
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import twinshade as ts
from twinshade.core.host import to_numpy

BACKENDS = ("cpu", "webgl", "webgpu")
SAMPLES = 3  # of each entry, chosen from its first two hundred
ENTRIES = {entry.full_name: entry for entry in op_db if torch.float32 in entry.supported_dtypes("cpu")}
PASSED, REFUSED, UNTRACED, WRONG = "passed", "refused", "untraced", "wrong"

INTRODUCTION = """# PyTorch's ops

What [`ts.from_torch`](pytorch.md) does with PyTorch's own samples of its functions: the {total} OpInfo entries of
PyTorch {version} that take float32. This page is the output of `python scripts/torch_ops.py`, which ran up to {samples}
samples of each on {devices}.

`torch.export` traces {traced} of them. **{passed} pass ({share:.1%})**, on every sample and every backend,
{refused} are refused by name, and {wrong} give a wrong result.

Shapes, dtypes and integers must equal PyTorch's. A float may differ by 1e-4 of itself plus 1e-5 of the result's largest
value. For random ops and `empty` only shapes and dtypes count, and for `eigh` and `svd`, whose vectors have free signs,
the values and the product of the factors. Samples of attention with dropout are left out.
"""

# Their values are random or unset, so shapes and dtypes are compared. tests/conformance/test_torch_import.py
# checks distributions.
UNSPECIFIED = """
    bernoulli cauchy empty empty_like empty_permuted empty_strided exponential geometric log_normal multinomial
    new_empty new_empty_strided nn.functional.alpha_dropout nn.functional.dropout nn.functional.dropout2d
    nn.functional.dropout3d nn.functional.feature_alpha_dropout.with_train nn.functional.rrelu normal normal.in_place
    normal.number_mean pca_lowrank rand_like randint randint_like randn randn_like svd_lowrank uniform
"""
# A vector's sign is free in these, so what the factors multiply to is compared.
PRODUCTS = {
    "linalg.eigh": lambda w, v: (w, v * w[..., None, :] @ v.mT),
    "linalg.svd": lambda u, s, vh: (s, u[..., : s.shape[-1]] * s[..., None, :] @ vh[..., : s.shape[-1], :]),
    "svd": lambda u, s, v: (s, u[..., : s.shape[-1]] * s[..., None, :] @ v[..., : s.shape[-1]].mT),
}


class Case(NamedTuple):
    program: torch.export.ExportedProgram
    inputs: list[torch.Tensor]
    wanted: list[torch.Tensor]


class Samples(torch.nn.Module):
    def __init__(self, name: str, samples: list[Any]) -> None:
        super().__init__()
        self.name, self.trees = name, [pytree.tree_flatten((s.input, s.args, s.kwargs)) for s in samples]

    def tensors(self) -> list[torch.Tensor]:
        return [x.clone() for leaves, _ in self.trees for x in leaves if torch.is_tensor(x)]

    def forward(self, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        given, results = iter(tensors), []
        for leaves, spec in self.trees:
            x, args, kwargs = pytree.tree_unflatten([next(given) if torch.is_tensor(x) else x for x in leaves], spec)
            result = ENTRIES[self.name](x, *args, **kwargs)
            results += pytree.tree_leaves(PRODUCTS[self.name](*result) if self.name in PRODUCTS else result)
        return [x if torch.is_tensor(x) else torch.scalar_tensor(x) for x in results if x is not None]


def _case(name: str, samples: list[Any]) -> Case | None:
    module = Samples(name, samples)
    try:
        wanted = module(module.tensors())
        program = torch.export.export(module, (module.tensors(),))
        program.module()(module.tensors())  # a few traces assert what their own examples break
    except Exception:
        return None
    return Case(program, module.tensors(), wanted) if wanted else None


def _traced(name: str, count: int) -> Case | None:
    """Of those of its samples that PyTorch can export, if there are any."""
    torch.manual_seed(0)
    samples = list(islice(ENTRIES[name].sample_inputs("cpu", torch.float32), 200))
    samples = [s for s in samples if not s.kwargs.get("dropout_p") and not _drops_in_attention(name, s)]
    samples = random.Random(0).sample(samples, min(count, len(samples)))
    return _case(name, samples) or _case(name, [s for s in samples if _case(name, [s])])


def _drops_in_attention(name: str, sample: Any) -> bool:
    return name == "nn.functional.multi_head_attention_forward" and sample.args[9] > 0


def _check(name: str, model: ts.Model, case: Case) -> None:
    inputs, wanted = ([to_numpy(x.to_dense(), name) for x in tensors] for tensors in (case.inputs, case.wanted))
    results = model.run({info.name: x for info, x in zip(model.inputs, inputs, strict=True)})
    for (key, got), want in zip(results.items(), wanted, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype), key
        if name in UNSPECIFIED.split():
            continue
        if want.dtype.kind in "fc":
            # Products and factorisations err in proportion to their largest values.
            largest = 1 if ENTRIES[name].name.startswith("special") else abs(want[np.isfinite(want)]).max(initial=1)
            tolerance = 1e-2 if want.dtype == np.float16 else 1e-4
            np.testing.assert_allclose(got, want, tolerance, tolerance / 10 * largest, err_msg=key)
        else:
            np.testing.assert_array_equal(got, want, key)


def outcome(name: str, backends: Sequence[str] = BACKENDS, count: int = SAMPLES) -> tuple[str, str]:
    """What becomes of an entry, and why."""
    with warnings.catch_warnings(action="ignore"):
        case, backend = _traced(name, count), "loading"
        if case is None:
            return UNTRACED, ""
        try:
            model = ts.from_torch(case.program)
            for backend in backends:
                with ts.use_backend(backend):
                    _check(name, model, case)
        except ts.UnsupportedModelError as error:
            return REFUSED, re.sub(r"^.*: |\. You can supply.*| is not supported", "", str(error))
        except Exception as error:
            return WRONG, f"{backend}: {type(error).__name__}: {error}"
    return PASSED, ""


def page(outcomes: Mapping[str, tuple[str, str]], backends: Sequence[str], count: int) -> str:
    named, families, devices = defaultdict(list), defaultdict(list), []
    for name, (kind, _) in sorted(outcomes.items()):
        named[kind].append(name)
    for name in named[PASSED]:
        match = re.match(r"(fft|linalg|masked|nn\.functional|signal\.windows|special)\.(.*)", name)
        family, own = match.groups() if match else (f"torch, {name.lstrip('_')[0].upper()}", name)
        families[family].append(own)
    for backend in backends:
        with ts.use_backend(backend):
            devices.append(f"{backend} ({ts.current_device().name})" if backend != "cpu" else backend)
    counts = {kind: len(named[kind]) for kind in (PASSED, REFUSED, WRONG)}
    traced = sum(counts.values())
    facts = {"total": len(outcomes), "version": torch.__version__.partition("+")[0], "samples": count, "traced": traced}
    lines = [INTRODUCTION.format(devices=", ".join(devices), share=counts[PASSED] / (traced or 1), **facts, **counts)]
    lines += ["## Refused\n", "| Entry | What is missing |", "|---|---|"]
    lines += [f"| `{name}` | {outcomes[name][1]} |" for name in named[REFUSED]]
    lines += ["\n## Wrong\n", _listed(named[WRONG])] if named[WRONG] else []
    lines += [
        "\n## Not traced by `torch.export`\n",
        _listed(named[UNTRACED]),
        "\n## Passed\n",
        "| | Entries |",
        "|---|---|",
    ]
    lines += [f"| {family} | {_listed(names)} |" for family, names in sorted(families.items())]
    return "\n".join(lines)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entries", nargs="*", help="all by default")
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
    parser.add_argument("--samples", type=int, default=SAMPLES)
    arguments = parser.parse_args()
    if unknown := set(arguments.entries) - ENTRIES.keys():
        parser.error(f"OpInfo has no float32 entry {', '.join(sorted(unknown))}")
    logging.disable(logging.ERROR)  # PyTorch logs each failure to trace
    outcomes = {}
    for name in arguments.entries or ENTRIES:
        outcomes[name] = outcome(name, arguments.backends, arguments.samples)
        print(name, *outcomes[name], file=sys.stderr)
    print(page(outcomes, arguments.backends, arguments.samples))
    sys.exit(any(kind == WRONG for kind, _ in outcomes.values()))


if __name__ == "__main__":
    main()
