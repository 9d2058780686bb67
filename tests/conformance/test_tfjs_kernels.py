"""Every kernel call recorded from TF.js, on every backend."""

import base64
import csv
import gzip
import json
from collections import Counter

import numpy as np
import pytest
from support import assert_close, reference_data, sample

import twinshade as ts

FOLDER = reference_data("tfjs-kernels")
DTYPES = {"float32": "<f4", "int32": "<i4", "bool": "?", "complex64": "<c8"}
OUT_OF_SCOPE = ("Draw", "FromPixels", "StaticRegex", "String")
SIZED_BY_DATA = ("NonMax", "Ragged", "SparseFill", "SparseSegment", "SparseReshape", "Unique")


def decode(entry):
    if "b64" in entry:
        return np.frombuffer(base64.b64decode(entry["b64"]), DTYPES[entry["dtype"]]).reshape(entry["shape"])
    return float(entry["$float"]) if "$float" in entry else entry


def read_cases():
    for path in sorted(FOLDER.glob("*.jsonl.gz")):
        with gzip.open(path) as lines:
            yield from (json.loads(line, object_hook=decode) for line in lines)


CASES = list(read_cases())
LAST_OF_EACH = {case["kernel"]: case for case in CASES if not case["kernel"].startswith(SIZED_BY_DATA)}


def check(outputs, case):
    ts.compute(outputs)
    for got, want in zip(outputs, case["outputs"], strict=True):
        assert_close(got, want)


@pytest.mark.parametrize("case", sample(CASES), ids=lambda case: case["id"])
def test_recorded_case(case, backend):
    check(ts.tfjs.run_kernel(case["kernel"], case["inputs"], case["attrs"]), case)


@pytest.mark.parametrize("case", sample(LAST_OF_EACH.values()), ids=lambda case: case["id"])
def test_kernel_reads_nothing_back(case, backend):
    traced = ts.jit(lambda inputs: ts.tfjs.run_kernel(case["kernel"], inputs, case["attrs"]))
    check(traced(case["inputs"]), case)


def test_every_kernel_is_offered():
    with (FOLDER / "kernels.tsv").open() as table:
        names = [row["kernel"] for row in csv.DictReader(table, delimiter="\t")]
    assert ts.tfjs.kernel_names() == sorted(name for name in names if not name.startswith(OUT_OF_SCOPE))


def test_no_recording_is_missing():
    with (FOLDER / "kernels.tsv").open() as table:
        counts = {row["kernel"]: int(row["cases"]) for row in csv.DictReader(table, delimiter="\t")}
    assert Counter(case["kernel"] for case in CASES) == Counter(counts)
