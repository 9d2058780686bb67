"""Loading a language model, and what a user asks of one."""

import itertools
import numbers
import secrets
import time
import warnings
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import twinshade as ts
from twinshade.text import chat, sampling
from twinshade.text.answer import Answer
from twinshade.text.checkpoint import Checkpoint
from twinshade.text.generation import continuation, reusable
from twinshade.text.gguf_model import read_gguf
from twinshade.text.passes import Cache, Passes
from twinshade.text.safetensors_model import read_safetensors
from twinshade.text.sources import locate
from twinshade.text.weights import QUANTIZED, Progress, load_weights

_BATCH = 32  # prompts that run together
_LOGIT_ROWS = 64  # that the device holds at once


@dataclass
class Usage:
    """What the latest call took. Of the `prompt_tokens`, `reused_tokens` were in the cache already.

    `prompt_seconds` runs up to the first new token, and `seconds` from there on. `reason` is why the answer ended: at
    an "end" token, a "stop" string or "max_tokens", or with the "context" full. For a batch it is the last prompt's.
    """

    prompt_tokens: int = 0
    reused_tokens: int = 0
    new_tokens: int = 0
    prompt_seconds: float = 0.0
    seconds: float = 0.0
    reason: str | None = None


def load(
    source: Any,
    quantize: str | None = None,
    context: int | None = None,
    *,
    cache_dtype: Any = None,
    progress: Progress | None = None,
) -> "LanguageModel":
    """A language model on the current device, from a GGUF file, a folder of safetensors or an hf:// address of either.

    `quantize` is "q8" or "q4", and packs matrices of floats as they load. `context` is the most tokens that the model
    holds, by default all that it was made for. The cache is float16 unless the weights are float32, or `cache_dtype`
    says otherwise. `progress(done, total)` is told of the bytes sent to the device.

    >>> lm = ts.text.load("hf://HuggingFaceTB/SmolLM2-135M-Instruct")  # doctest: +SKIP
    >>> lm.generate([{"role": "user", "content": "What is the capital of France?"}])  # doctest: +SKIP
    'The capital of France is Paris.'
    """
    if quantize not in (None, *QUANTIZED):
        raise ts.ArgumentError(f'load: quantize is {quantize!r}; it must be "q8", "q4" or None')
    if context is not None and (not isinstance(context, numbers.Integral) or context < 2):
        raise ts.ArgumentError(f"load: context is {context!r}; it must be a whole number, at least 2")
    if cache_dtype not in (None, "float16", "float32", ts.float16, ts.float32, np.float16, np.float32):
        raise ts.ArgumentError(f"load: cache_dtype is {cache_dtype!r}; it must be float16, float32 or None")
    checkpoint = _read(source)
    config = checkpoint.config
    if context is not None and context > config.context:
        raise ts.LimitError(f"load: context is {context:,}, but the model was made for at most {config.context:,}")
    weights = load_weights(checkpoint, quantize, progress or (lambda *_: None))
    if cache_dtype is None:
        is_wide = not quantize and checkpoint.tensors["layers.0.self_attn.k_proj.weight"].format == "float32"
        cache_dtype = "float32" if is_wide else "float16"
    return LanguageModel(checkpoint, Passes(config, weights, int(context or config.context), np.dtype(cache_dtype)))


def _read(source: Any) -> Checkpoint:
    folder, name = locate(source)
    if name and not name.endswith((".safetensors", ".json")):
        return read_gguf(folder, name)
    return read_safetensors(folder, name) or read_gguf(folder, folder.only_gguf())


def _is_list_of(kind: Any, items: Any) -> bool:
    return isinstance(items, list | tuple) and bool(items) and all(isinstance(item, kind) for item in items)


def _is_one_prompt(prompt: Any) -> bool:
    return not isinstance(prompt, list | tuple) or _is_list_of(Mapping, prompt) or _is_list_of(numbers.Integral, prompt)


class LanguageModel:
    """What `ts.text.load` gives. `context` is the most tokens that it holds, and `usage` is that of its latest call."""

    def __init__(self, checkpoint: Checkpoint, passes: Passes) -> None:
        self._checkpoint = checkpoint._replace(tensors={})  # which lets the files close
        self._passes, self._cache = passes, Cache()
        self._as_text = chat.text_keeper(checkpoint.tokenizer)
        self.context, self.usage = passes.context, Usage()

    @property
    def has_chat_template(self) -> bool:
        """Whether it takes chat messages. A model without one only continues text."""
        return bool(self._checkpoint.template)

    def encode(self, prompt: str | chat.Messages) -> list[int]:
        """The token ids of a string, or of chat messages in the model's template, as `generate` would read them."""
        return self._encode(prompt)

    def decode(self, token_ids: Sequence[int]) -> str:
        """The text of token ids, without the special ones."""
        return self._checkpoint.tokenizer.decode(self._token_ids(token_ids))

    def logits(self, token_ids: Sequence[int]) -> NDArray[np.float32]:
        """The logits that follow each token, as a NumPy array of (length, vocabulary)."""
        tokens, cache = self._token_ids(token_ids), Cache()
        if len(tokens) > self.context:
            raise ts.LimitError(f"logits: {len(tokens):,} tokens are more than the context of {self.context:,}")
        found, done = np.empty((len(tokens), self._passes.config.vocabulary), np.float32), 0
        self._passes.reserve(cache, 1, len(tokens))
        for x in self._passes.read(cache, np.array([tokens], np.int32)):
            for first in range(0, x.shape[1], _LOGIT_ROWS):
                rows = self._passes.logits(x[0, first : first + _LOGIT_ROWS])
                found[done : done + len(rows)] = rows
                done += len(rows)
        return found

    def generate(
        self,
        prompt: Any,
        max_tokens: int | None = None,
        *,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
        stop: str | Sequence[str] = (),
    ) -> Any:
        """The text that follows a string or token ids, or that answers chat messages. A list of prompts gives a list.

        An option that is None takes the model's own default. A `temperature` of 0 takes the likeliest token. The text
        ends at one of the model's end tokens, before a `stop` string, after `max_tokens` or when the context is full.
        """
        options = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p, "seed": seed}
        options |= {"max_tokens": max_tokens, "repetition_penalty": repetition_penalty}
        prompts = [prompt] if _is_one_prompt(prompt) else prompt
        texts = [""] * len(prompts)
        for row, piece in self._start(prompts, options, stop):
            texts[row] += piece
        return texts[0] if _is_one_prompt(prompt) else texts

    def stream(
        self,
        prompt: Any,
        max_tokens: int | None = None,
        *,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
        stop: str | Sequence[str] = (),
    ) -> Generator[str, None, None]:
        """The text that `generate` would give for one prompt, in pieces as it is made. None splits a character."""
        if not _is_one_prompt(prompt):
            raise ts.ArgumentError("stream takes one prompt; give a list of prompts to generate")
        options = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p, "seed": seed}
        options |= {"max_tokens": max_tokens, "repetition_penalty": repetition_penalty}
        return (piece for _, piece in self._start([prompt], options, stop))

    def _token_ids(self, given: Any) -> list[int]:
        size = self._passes.config.vocabulary
        with suppress(ValueError):  # lists of unequal lengths
            ids = np.asarray(given)
            if ids.ndim == 1 and (not ids.size or (ids.dtype.kind in "iu" and ids.min() >= 0 and ids.max() < size)):
                return ids.tolist()
        raise ts.ArgumentError(f"token ids must be a list of whole numbers below {size:,}, not {given!r:.80}")

    def _encode(self, prompt: Any, most: int | None = None) -> list[int]:
        """Past `most` tokens, the rest of a long text may go unread."""
        own, is_chat = self._checkpoint, _is_list_of(Mapping, prompt)
        text = chat.render(own.template, own.special_tokens, prompt, self._as_text) if is_chat else prompt
        if not isinstance(text, str):
            raise ts.ArgumentError(f"a prompt is a string or a list of chat messages, not {prompt!r:.80}")
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # the tokenizer takes no surrogate
        size = len(text) if most is None else 8 * most + 1024
        while True:
            ids = own.tokenizer.encode(text[:size], add_special_tokens=not is_chat).ids
            if size >= len(text) or len(ids) > (most or 0) + 64:  # the cut may have changed the last few
                return ids
            size *= 4

    def _prompt_ids(self, prompt: Any, max_tokens: int) -> list[int]:
        ids: Any
        if _is_list_of(Mapping, prompt):
            most = self.context - max(min(max_tokens, self.context // 4), 1)  # leaves room for the answer
            kept = chat.shortened(prompt, lambda messages: len(self._encode(messages, most)) <= most)
            ids = self._encode(kept, self.context)
            if (dropped := len(prompt) - len(kept)) and len(ids) < self.context:
                note = (
                    f"the chat fills the context of {self.context:,} tokens; its {dropped} oldest messages are left out"
                )
                warnings.warn(note, chat.ContextWarning, stacklevel=4)
        else:
            ids = prompt if isinstance(prompt, list | tuple | np.ndarray) else self._encode(prompt, self.context)
        if len(ids) >= self.context:
            raise ts.LimitError(
                f"the prompt has at least {len(ids):,} tokens, which leave no room in the context of {self.context:,}; "
                "shorten it, or load the model with a larger context"
            )
        if not len(ids):
            raise ts.ArgumentError("the prompt is empty; give the model some text to continue")
        return self._token_ids(ids)

    def _start(self, prompts: Sequence[Any], given: Mapping[str, Any], stop: Any) -> Iterator[tuple[int, str]]:
        """Checks everything now, and leaves the work to the iterator."""
        own, stops = self._checkpoint, [stop] if isinstance(stop, str) else stop or []
        if stops and not (_is_list_of(str, stops) and all(stops)):
            raise ts.ArgumentError(f"stop is {stop!r:.80}; it must be a string or a list of them, and none empty")
        options = sampling.checked(given)
        defaults = {name: x for name, x in own.defaults.items() if name not in options}
        options |= sampling.checked(defaults, "unless you give one, the model's own ")
        rows, answers = [], []
        for prompt in prompts:
            rows.append(self._prompt_ids(prompt, options.get("max_tokens", self.context)))
            before = () if _is_list_of(Mapping, prompt) else rows[-1]
            answers.append(Answer(own.tokenizer, before, own.end_tokens, stops))
        return self._run(rows, answers, options)

    def _run(self, rows: list[list[int]], answers: list[Answer], options: Any) -> Iterator[tuple[int, str]]:
        """One prompt borrows the model's cache, so that another call meanwhile starts its own."""
        cache = Cache()
        if len(rows) == 1:
            cache, self._cache = self._cache, cache
        usage = self.usage = Usage(sum(map(len, rows)), reusable(cache, rows[0]) if rows else 0)
        how = sampling.sampling_of(options, self._passes.config.vocabulary)
        seeds = itertools.count(options.get("seed", secrets.randbits(64)))
        wanted = options.get("max_tokens", self.context)
        limits = ["context" if len(row) + wanted > self.context else "max_tokens" for row in rows]
        ends, waiting = [min(len(row) + wanted, self.context) for row in rows], list(range(len(rows)))
        try:
            while waiting:  # a batch stops when its longest row fills the context, and the others go on in the next
                batch, waiting = waiting[:_BATCH], waiting[_BATCH:]
                count, key = min(ends[n] - len(rows[n]) for n in batch), ts.random.key(next(seeds) % 2**64)
                own = cache if len(rows) == 1 else Cache()
                with closing(continuation(self._passes, own, [rows[n] for n in batch], count, how, key)) as steps:
                    for tokens in _timed(steps, usage):
                        for n, token in zip(batch, tokens, strict=True):
                            rows[n].append(token)
                            usage.new_tokens += not answers[n].reason
                            if piece := answers[n].add(token):
                                yield n, piece
                        if all(answers[n].reason for n in batch):
                            break
                waiting += [n for n in batch if not answers[n].reason and len(rows[n]) < ends[n]]
        finally:
            if len(rows) == 1:
                self._cache = cache
        for n, (answer, limit) in enumerate(zip(answers, limits, strict=True)):
            if piece := answer.finish(limit):
                yield n, piece
            usage.reason = answer.reason


def _timed(steps: Iterator[list[int]], usage: Usage) -> Iterator[list[int]]:
    last = time.perf_counter()
    for number, tokens in enumerate(steps):
        before, last = last, time.perf_counter()
        if number:
            usage.seconds += last - before
        else:
            usage.prompt_seconds += last - before
        yield tokens
