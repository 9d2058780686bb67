"""The loop that makes tokens. Each step reads its token on the device, so several are queued for one read-back."""

import time
from collections.abc import Generator, Sequence

import numpy as np

import twinshade as ts
from twinshade.text.passes import Cache, Passes
from twinshade.text.sampling import Drawn, Sampling

AHEAD = 16  # the most steps between two read-backs
_PATIENCE = 0.025  # seconds of steps for which a reader may be kept waiting


def reusable(cache: Cache, prompt: Sequence[int]) -> int:
    """How many of the prompt's tokens the cache holds already. The last is always run, for its logits."""
    held = cache.tokens[: len(prompt) - 1] if cache.layers else []
    return next((n for n, token in enumerate(held) if token != prompt[n]), len(held))


def continuation(
    passes: Passes, cache: Cache, prompts: Sequence[Sequence[int]], count: int, how: Sampling, key: ts.Array
) -> Generator[list[int], None, None]:
    """At each of `count` steps, a token for each prompt."""
    batch, length = len(prompts), max(map(len, prompts))
    tokens = np.array([[0] * (length - len(prompt)) + list(prompt) for prompt in prompts], np.int32)
    pads = ts.asarray([length - len(prompt) for prompt in prompts]) if batch > 1 else None
    first = reusable(cache, prompts[0])
    del cache.tokens[first:]
    passes.reserve(cache, batch, length)
    passes.fill(cache, tokens[:, :-1], first, pads)
    cache.tokens = list(prompts[0][:-1])

    seen = None if how.repetition_penalty is None else _marked(prompts, passes.config.vocabulary)
    drawn = Drawn(ts.asarray(np.repeat(tokens[:, -1:], AHEAD, axis=1)), seen)
    how = ts.tree_map(lambda x: ts.asarray(x) if type(x) is float else x, how)  # once, and not at every step
    last, done, steps = prompts[0][-1], 0, 1
    while done < count:
        steps, start = min(steps, count - done), time.perf_counter()
        for number in range(done, done + steps):
            drawn = passes.step(cache, drawn, length + number, pads, key, how)
        new = np.asarray(drawn.recent)[:, -steps:]
        each, done = (time.perf_counter() - start) / steps, done + steps
        steps = min(max(int(_PATIENCE / each), 1), AHEAD)
        for column in new.T.tolist():
            cache.tokens.append(last)
            last = column[0]
            yield column


def _marked(prompts: Sequence[Sequence[int]], vocabulary: int) -> ts.Array:
    marks = np.zeros((len(prompts), vocabulary), bool)
    for row, prompt in zip(marks, prompts, strict=True):
        row[list(prompt)] = True
    return ts.asarray(marks)
