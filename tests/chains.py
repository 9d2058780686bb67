"""Random chains of ops on random shapes, to be compared with NumPy. They find faults in fusion and packing.

Values stay whole and small, so every backend must give exactly NumPy's, in any order of summing, and a
comparison in the middle of a chain cannot tip the other way.
"""

import re
from functools import partial
from math import prod

import numpy as np

import twinshade as ts
from twinshade.core.host import to_host

DTYPES = ["float32", "float32", "int32", "int8", "uint8", "int16", "float16", "bool"]
LARGEST, MOST_ELEMENTS = 100, 400_000


def random_shape(rng):
    if rng.random() < 0.1:
        return tuple(rng.permutation([int(rng.integers(65536, 70000)), *rng.integers(1, 3, rng.integers(3))]).tolist())
    rank = int(rng.integers(9) if rng.random() < 0.4 else rng.integers(1, 4))
    sizes = [1, 2, 3, 4, 5] + [0] * (rng.random() < 0.15) + [7, 9, 33, 67] * (rank < 3)
    return tuple(rng.choice(sizes, rank).tolist())


def random_step(rng, x):
    """Python source for an op on `x`, a NumPy array like the one it will get, and perhaps on an earlier value `y`."""

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def some_slice(n):
        ends = [pick(None, int(rng.integers(-n - 1, n + 2))) for _ in range(2)]
        return pick(slice(None), slice(ends[0], None), slice(*ends, pick(1, 1, 2, -1, -3)), int(rng.integers(n or 1)))

    axis = int(rng.integers(x.ndim or 1))
    axes = tuple(n for n in range(x.ndim) if rng.random() < 0.4)
    order = rng.permutation(x.ndim).tolist()
    widths = [tuple(rng.integers(0, 3, 2).tolist()) if n in (axis, x.ndim - 1) else (0, 0) for n in range(x.ndim)]
    places = rng.integers(x.shape[axis] or 1, size=rng.integers(1, 6)).tolist() if x.ndim else []
    key = tuple(some_slice(n) for n in x.shape)
    return pick(
        f"x {pick('+', '-', '*', '<', '==')} {pick('y', 'y', '2')}",
        f"xp.{pick('maximum', 'minimum')}(x, y)",
        f"x {pick('%', '//')} 3",
        "xp.where(x > 0, y, x)",
        pick("abs(x)", "-x", "xp.clip(x, 0, 3)", f"x.astype('{pick(*DTYPES)}')"),
        f"x.transpose({order})",
        f"x.reshape({[x.shape[n] for n in order]})",
        pick("x.reshape(-1)", "x[..., None]", "x.reshape(2, -1)", "xp.broadcast_to(x, (3, *x.shape))"),
        f"x[{key}]",
        f"assigned(x, {key}, {pick(1, f'y[{key}]')})",
        pick(f"xp.flip(x, {axes})", f"xp.roll(x, {rng.integers(-5, 6)}, {axis})", f"xp.repeat(x, 2, {axis})"),
        f"xp.pad(x, {widths}, '{pick('constant', 'edge', 'reflect', 'symmetric', 'wrap')}')",
        f"xp.{pick('concat', 'stack')}([x, y], axis={axis})",
        f"xp.take(x, {places}, axis={axis})",
        f"xp.{pick('sum', 'sum', 'max', 'min', 'any')}(x, axis={axes}, keepdims={pick(True, False)})",
        f"x - xp.{pick('sum', 'max')}(x, axis={pick(-1, axis)}, keepdims=True)",
        f"xp.{pick('argmax', 'argmin', 'cumsum', 'sort')}(x, axis={axis})",
        pick("x @ y.mT", "x.mT @ y", "xp.tril(x)"),
    )


def assigned(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def run_step(xp, source, x, y):
    return eval(source, {"xp": xp, "x": x, "y": y, "assigned": assigned})


def exact_result(source, x, y):
    """NumPy's result, or None if the step does not apply to these arrays or could round."""
    if not x.ndim and re.search(r"axis=-?\d|repeat", source):  # NumPy lends a scalar an axis here and there
        return None
    if not x.size and "take" in source:  # NumPy checks no index when the result is empty
        return None
    if "tril" in source and x.ndim == 1 and x.size**2 > MOST_ELEMENTS:  # a vector becomes a square
        return None
    if "@" in source and prod(x.shape[:-2]) * max(x.shape[-2:] + y.shape[-2:], default=0) ** 2 > MOST_ELEMENTS:
        return None
    if x.size * y.size > 100 * MOST_ELEMENTS and "y" in source and x.shape != y.shape:
        return None
    if x.dtype == np.float16 and x.size > 20 and ("sum" in source or "@" in source):
        return None
    try:
        with np.errstate(all="raise"):
            result = to_host(run_step(np, source, x, y))
    except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError):
        return None
    wraps = "astype('" in source and x.dtype.kind == "f" and (x < 0).any() and result.dtype.kind == "u"
    fits = result.size <= MOST_ELEMENTS and result.ndim <= 8 and (abs(result.astype(float)) <= 2**20).all()
    return result if fits and not wraps else None


def random_chain(seed):
    """Two inputs, the steps as (source, number of x, number of y), and every value in turn."""
    rng = np.random.default_rng(seed)
    shape = random_shape(rng)
    other = tuple(n if rng.random() < 0.8 else 1 for n in shape)
    values = [np.asarray(rng.integers(-4, 5, size)).astype(rng.choice(DTYPES)) for size in (other, shape)]
    steps, length = [], rng.integers(2, 10)
    while len(steps) < length:
        i, j = len(values) - 1, int(rng.integers(len(values)))
        is_large = (abs(values[i].astype(float)) > LARGEST).any()
        source = "x % 5" if is_large else random_step(rng, values[i])
        if not is_large and (abs(values[j].astype(float)) > LARGEST).any():
            continue
        if (result := exact_result(source, values[i], values[j])) is not None:
            steps.append((source, i, j))
            values.append(result)
    return steps, values


def run_chain(steps, outputs, *inputs):
    """The values with the numbers in `outputs`."""
    values = list(map(ts.asarray, inputs))
    for source, i, j in steps:
        values.append(run_step(ts, source, values[i], values[j]))
    return [values[n] for n in outputs]


def check_chain(seed):
    """On the current backend: eagerly for even seeds, and under jit for odd ones."""
    steps, expected = random_chain(seed)
    outputs = [len(expected) - 1, len(expected) // 2]
    chain = partial(run_chain, steps, outputs)
    story = [f"seed {seed}", *(f"v{n}: {v.dtype} {v.shape}" for n, v in enumerate(expected[:2]))]
    story += [f"v{n} = {source}  # x=v{i}, y=v{j}" for n, (source, i, j) in enumerate(steps, 2)]
    try:
        for n, got in zip(outputs, (ts.jit(chain) if seed % 2 else chain)(*expected[:2]), strict=True):
            np.testing.assert_array_equal(np.asarray(got), expected[n], f"v{n}", strict=True)
    except Exception as error:
        error.add_note("\n".join(story))
        raise
