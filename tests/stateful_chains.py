"""Random programs with state and changing sizes, to be compared with NumPy. They find aliasing and leaks."""

from contextlib import contextmanager
from functools import cache, partial

import numpy as np
from chains import exact_result, random_chain, run_chain

import twinshade as ts


@contextmanager
def telling(story):
    try:
        yield
    except Exception as error:
        error.add_note("\n".join(map(str, story)))
        raise


def assert_equal(got, want):
    np.testing.assert_array_equal(np.asarray(got), want, strict=True)


def random_box(rng, shape):
    """Two keys that select as much as each other, and often overlap."""
    keys = []
    for n in shape:
        length = int(rng.choice([1, 1, 3, 4, 8, n // 3, n]).clip(1, n))
        step = int(rng.choice([1, 1, 1, 2, -1])) if 2 * length < n else 1
        span = length * abs(step)
        first = int(rng.integers(n - span + 1)) // (unit := int(rng.choice([1, 4]))) * unit
        starts = first, int(np.clip(first + rng.integers(-4, 5), 0, n - span))
        parts = [
            slice(s, s + span, step) if step > 0 else slice(s + span - 1, s - 1 if s else None, -1) for s in starts
        ]
        keys.append(starts if length == 1 and rng.random() < 0.7 else parts)
    return zip(*keys, strict=True)


def random_write(rng, shape):
    """Statements that write to `x`, and may read it and `y`."""
    (to, source), rows = random_box(rng, shape), rng.permutation(shape[0])[:3].tolist()
    return rng.choice(
        [
            f"x[{to}] = x[{source}]",
            f"x[{to}] = x[{source}] + y[{to}] % 3",
            f"x[{to}] += 1",
            f"x[{to}] = {rng.integers(9)}",
            f"x[xp.asarray({rows})] = x[xp.asarray({rows[::-1]})]",
            f"x[xp.asarray({rows[0]})] += y[{rows[-1]}] % 2",
            f"x[{rows[0]}], x[{rows[-1]}] = x[{rows[-1]}].copy(), x[{rows[0]}].copy()",
            f"x[{to}] = x.max() % 5",
            "x[...] = (x + y[::-1]) % 7",
        ]
    )


def written(xp, sources, x, y):
    for source in sources:
        exec(source, {"xp": xp, "x": x, "y": y})
    return x


def check_writes(seed):
    """Writes to two arrays, with old handles and pending reads kept, in loops and through donation."""
    rng = np.random.default_rng(seed)
    shape = [(130, 131), (128, 136), (17001,), (9, 50, 37), (6, 64, 44), (5, 7)][rng.integers(6)]
    dtype = rng.choice(["float32", "float32", "int32", "uint8", "float16", "int16"])
    theirs = [rng.integers(5, size=shape).astype(dtype) for _ in range(2)]
    ours, kept, story = list(map(ts.asarray, theirs)), [], [seed, shape, dtype]
    with telling(story):
        for _ in range(10):
            a, b = rng.integers(2, size=2)
            sources = [random_write(rng, shape) for _ in range(rng.integers(1, 4))]
            how = rng.choice(["eager", "eager", "eager", "donate", "donate", "loop", "both"])
            keep = rng.choice(["", "", "", "x.copy()", "x * 2", "x[1:3].copy()", "x.T.copy()", "x.max()"])
            story.append(f"{how}, x={a}, y={b}, keeping {keep or None}: {'; '.join(sources)}")
            if keep:
                kept.append((eval(keep, {"x": ours[a]}), eval(keep, {"x": theirs[a]})))
            y, write = theirs[b].copy(), partial(written, ts, sources)
            for _ in range(3 if how in ("loop", "both") else 1):
                written(np, sources, theirs[a], y)
            if how in ("loop", "both"):
                write = partial(lambda once, x, y: ts.fori_loop(0, 3, lambda _, x: once(x, y), x), write)
            write = ts.jit(write, donate=0) if how in ("donate", "both") else write
            ours[a] = write(ours[a], ours[b].copy() if a == b else ours[b])
            if rng.random() < 0.6:
                ts.compute(ours[a])
            if kept and rng.random() < 0.4:
                assert_equal(*kept.pop(rng.integers(len(kept))))
        for pair in (*zip(ours, theirs, strict=True), *kept):
            assert_equal(*pair)


def expected_from(steps, inputs):
    """Every value of a chain for other inputs, or None if it does not apply to them."""
    values = list(inputs)
    for source, i, j in steps:
        values.append(exact_result(source, values[i], values[j]))
        if values[-1] is None or (abs(values[-1].astype(float)) > 2000).any():
            return None
    return values


def check_transformed(seed):
    """A chain of ops under `vmap`, as the body of a `scan`, and at changing lengths with and without `jit`."""
    rng, (steps, first) = np.random.default_rng(seed), random_chain(seed)
    outputs = [len(first) - 1, len(first) // 2]
    chain, how = partial(run_chain, steps, outputs), ("vmap", "scan", "dynamic", "eager")[seed % 4]

    def examples(count, resize=lambda: lambda n: n):
        for size in (resize() for _ in range(count)):
            inputs = [np.asarray(rng.integers(-4, 5, tuple(map(size, x.shape)))).astype(x.dtype) for x in first[:2]]
            if (values := expected_from(steps, inputs)) is not None:
                story.append([x.shape for x in inputs])
                yield values

    def resize():
        return cache(lambda n: n if n < 3 else int(rng.integers(n - min(n // 3, 9), n + 3)))

    with telling(story := [seed, how, *(f"{x.dtype} {x.shape}" for x in first[:2]), *steps]):
        if how in ("vmap", "scan"):
            batch = [first, *examples(2)]
            *inputs, one, other = (np.stack([values[n] for values in batch]) for n in (0, 1, *outputs))
            got = ts.vmap(chain)(*inputs) if how == "vmap" else ts.scan(lambda c, x: (c, chain(*x)), 0, inputs)[1]
            assert_equal(got[0], one)
            assert_equal(got[1], other)
            return
        axes = {n: {axis: f"size {size}" for axis, size in enumerate(first[n].shape)} for n in (0, 1)}
        run = ts.jit(lambda x, y: chain(x, y), dynamic=axes) if how == "dynamic" else chain
        for values in (first, *examples(4 if how == "dynamic" else 7, resize)):
            for got, n in zip(run(*values[:2]), outputs, strict=True):
                assert_equal(got, values[n])
