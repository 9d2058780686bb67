"""Choosing the next token, on the device."""

import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import twinshade as ts

_RANGES = {  # whether it is whole, its least value and its greatest
    "max_tokens": (True, 0, math.inf),
    "temperature": (False, 0, 1e30),
    "top_k": (True, 0, math.inf),
    "top_p": (False, 0, 1),
    "min_p": (False, 0, 1),
    "repetition_penalty": (False, 1e-6, 1e6),
    "seed": (True, 0, 2**64 - 1),
}
_COLDEST = 1e-6  # temperature, below which dividing by it could overflow


class Sampling(NamedTuple):
    """None turns a step off, and leaves it out of the plan. With no temperature, the likeliest token is taken."""

    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None


def checked(options: Mapping[str, Any], whose: str = "") -> dict[str, Any]:
    """Those of the options that are not None, as plain numbers."""
    found = {}
    for name, value in options.items():
        is_whole, least, most = _RANGES[name]
        if value is not None:
            if not isinstance(value, numbers.Integral if is_whole else numbers.Real) or not least <= value <= most:  # type: ignore[operator]
                kind = "a whole number" if is_whole else "a number"
                raise ts.ArgumentError(f"{whose}{name} is {value!r:.80}; it must be {kind} from {least} to {most}")
            found[name] = int(value) if is_whole else float(value)  # type: ignore[call-overload]
    return found


def sampling_of(options: Mapping[str, Any], vocabulary: int) -> Sampling:
    """A cut without a temperature asks for sampling, at a temperature of 1."""
    top_k, top_p, min_p = options.get("top_k", 0), options.get("top_p", 1.0), options.get("min_p", 0.0)
    cuts = top_k if 0 < top_k < vocabulary else None, top_p if top_p < 1 else None, min_p or None
    temperature = options.get("temperature", float(cuts != (None, None, None)))
    penalty = None if options.get("repetition_penalty", 1) == 1 else options["repetition_penalty"]
    return (
        Sampling(temperature, *cuts, penalty) if temperature >= _COLDEST else Sampling(None, None, None, None, penalty)
    )


def choose(logits: ts.Array, seen: ts.Array | None, key: ts.Array, how: Sampling) -> ts.Array:
    """A token for each row. The steps come in transformers' order: penalty, temperature, top-k, top-p, min-p."""
    if (penalty := how.repetition_penalty) is not None:
        logits = ts.where(seen, ts.where(logits > 0, logits / penalty, logits * penalty), logits)
    if how.temperature is None:
        return ts.argmax(logits, axis=1)
    tokens = None
    if how.top_k is not None or how.top_p is not None:
        logits, tokens = ts.top_k(logits, how.top_k or logits.shape[1])
    logits = logits / how.temperature
    if how.top_p is not None:
        shares = ts.nn.softmax(logits)
        is_needed = (ts.cumsum(shares, axis=1) - shares < how.top_p) | (ts.arange(shares.shape[1]) == 0)
        logits = ts.where(is_needed, logits, -math.inf)
    if how.min_p is not None:
        gap = logits - ts.max(logits, axis=1, keepdims=True)
        logits = ts.where(gap >= ts.minimum(ts.log(how.min_p), 0), logits, -math.inf)
    drawn = ts.random.categorical(key, logits)
    return drawn if tokens is None else ts.take_along_axis(tokens, drawn[:, None], axis=1)[:, 0]


class Drawn(NamedTuple):
    """What one step of generating hands the next."""

    recent: ts.Array  # each row's latest tokens
    seen: ts.Array | None  # marks the tokens that a row has had


def advance(logits: ts.Array, drawn: Drawn, key: ts.Array, how: Sampling) -> Drawn:
    recent, seen = drawn
    token = choose(logits, seen, key, how)[:, None]
    if seen is not None:
        seen = seen | (ts.arange(seen.shape[1]) == token)
    return Drawn(ts.concat([recent[:, 1:], token], axis=1), seen)
