"""Every public name has a sentence, and every public function an example, which runs."""

import doctest
import inspect

import numpy as np
import pytest

import twinshade as ts


def public(namespace, prefix):
    for name in namespace.__all__:
        member = getattr(namespace, name)
        if inspect.ismodule(member):
            yield from public(member, f"{prefix}{name}.")
        elif getattr(member, "__module__", "").startswith("twinshade"):
            yield pytest.param(member, id=prefix + name)


@pytest.mark.parametrize("member", list(public(ts, "")))
def test_docstring(member):
    text = inspect.getdoc(member)
    assert text
    example = doctest.DocTestParser().get_doctest(text, {"ts": ts, "np": np}, "example", None, 0)
    assert example.examples or not inspect.isfunction(member)
    output = []
    with ts.use_backend("cpu"):
        failed = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example, out=output.append).failed
    assert not failed, "".join(output)
