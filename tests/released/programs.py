"""A user's module. The pickles beside it name these functions."""

import twinshade as ts
from twinshade.lang import Map


@ts.jit
def doubled(x):
    return x * 2


@ts.op
def cubed(x):
    return Map(x.shape, x.dtype, lambda *index: x[index] * x[index] * x[index])


def squared(x):
    return x * x


def forward(x):
    return squared(x), x


def backward(x, g):
    """Not the true gradient, so that a test can tell that this rule ran."""
    return (g * (x + 10),)


def halving(step):
    return 0.1 * 0.5**step
