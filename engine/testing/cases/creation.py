"""New arrays."""

from collections.abc import Iterator

from . import Case, Generator, awkward_shape, data
from ._namespaces import like_numpy
from ._stacked import each


def cases(rng: Generator) -> Iterator[Case]:
    shape, k = awkward_shape(rng, 2), int(rng.integers(-2, 3))
    yield like_numpy(
        "filled", lambda xp: [xp.zeros(shape), xp.ones(shape, xp.uint8), xp.full(shape, 1 - 2j), xp.empty(0)]
    )
    yield like_numpy(
        "filled like",
        lambda xp, x: xp.stack([xp.zeros_like(x), xp.ones_like(x), xp.full_like(x, -7), xp.empty_like(x) * 0]),
        data(rng, shape, "int16"),
    )
    yield like_numpy("full of an array", lambda xp, x: xp.full((3, 2), x), data(rng, (2,)))
    yield like_numpy(
        "arange", lambda xp: [xp.arange(7), xp.arange(2**31 - 1, -(2**31), -(2**30)), xp.arange(-1, 2, 0.3)]
    )
    yield like_numpy("linspace", lambda xp, a, b: xp.linspace(a, b, 7), data(rng, (2,)), data(rng, ()))
    yield like_numpy("spaces", lambda xp: [xp.linspace(0, 9, 6, False, dtype=xp.int32), xp.logspace(-1, 2, 5, base=3)])
    yield like_numpy("eye", lambda xp: [xp.eye(*shape, k=k) + 2 * xp.tri(*shape, k=k), xp.identity(3, xp.bool)])
    yield each("tril triu", data(rng, (2, 3, 5)), differentiable=True, k=k)
    for indexing in ("xy", "ij"):
        yield like_numpy(
            f"meshgrid {indexing}",
            lambda xp, *lines, indexing=indexing: xp.stack(xp.meshgrid(*lines, indexing=indexing)),
            *(data(rng, (n,)) for n in (2, 3, 5)),
        )
