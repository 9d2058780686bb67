"""The op cases that scan, sort, scatter or attend, under the schedules that WebGPU hardware gets."""

import re

import pytest
from case_check import cases_of, check_transformed, in_a_batch, with_lengths
from support import pretending, sample

import twinshade as ts

COMPOSITE = re.compile(
    "cum|sort|top_k|partition|median|quantile|unique|nonzero|scatter|segments|bincount|histo|attention"
)
FAMILIES = ("indexing", "layers", "ordering", "samples", "shorthands", "statistics")


def plainly(fn, *args):
    return ts.jit(fn)(*args)


@pytest.mark.parametrize("transform", [plainly, in_a_batch, with_lengths])
@pytest.mark.parametrize("case", sample(case for case in cases_of(FAMILIES) if COMPOSITE.search(case.id)))
def test_case(case, transform):
    with pretending("webgpu"):
        check_transformed(case, transform)
