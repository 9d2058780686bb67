"""PyTorch's own samples of its ops: each entry fares as docs/pytorch-ops.md says, and none is wrong."""

import re

import pytest
from support import ROOT, sample

pytest.importorskip("torch")
pytest.importorskip("expecttest")
from scripts import torch_ops

PAGE = (ROOT / "docs" / "pytorch-ops.md").read_text(encoding="utf-8")


def listed(title):
    return re.findall(r"`(.*?)`", re.search(rf"^## {title}.*\n([^#]*)", PAGE, re.MULTILINE)[1])


EXCEPTIONS = dict.fromkeys(listed("Refused"), torch_ops.REFUSED) | dict.fromkeys(
    listed("Not traced"), torch_ops.UNTRACED
)


@pytest.mark.parametrize("name", sample(torch_ops.ENTRIES))
def test_entry(name):
    kind, reason = torch_ops.outcome(name)
    assert kind == EXCEPTIONS.get(name, torch_ops.PASSED), reason
