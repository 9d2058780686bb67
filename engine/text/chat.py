"""From a chat's messages to a prompt: the model's template, and dropping turns that no longer fit."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import cache, partial
from typing import Any

import twinshade as ts
from twinshade.text.checkpoint import need

Messages = Sequence[Mapping[str, Any]]
_MARK = "\ufdd0"  # Unicode keeps it for a program's own use
_GENERATION = re.compile(r"(\{%[-+]?\s*(?:end)?)generation\b")  # a block that only marks text for training


class ContextWarning(UserWarning):
    """A chat has filled the model's context, so its oldest turns were left out."""


def text_keeper(tokenizer: Any) -> Callable[[str], str]:
    """A function that keeps a message's text from being read as special tokens, such as one that ends its turn.

    It puts a mark inside each. The tokenizer is made to drop the marks, which it does after looking for those tokens.
    """
    normalizers = need("tokenizers").normalizers
    tokenizer.normalizer = normalizers.Sequence([*filter(None, [normalizers.Replace(_MARK, ""), tokenizer.normalizer])])
    special = [token.content for token in tokenizer.get_added_tokens_decoder().values() if token.special]
    pattern = re.compile("|".join(map(re.escape, special)) or "(?!)")
    return partial(pattern.sub, lambda found: _MARK.join(found[0]))


def _refuse(message: Any) -> None:
    raise ts.ArgumentError(f"the model's chat template refuses these messages: {message!r:.300}")


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


@cache
def _compiled(template: str) -> Any:
    """In the sandbox, with the options and helpers that transformers gives a template."""
    jinja = need("jinja2.sandbox").ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    jinja.filters["tojson"] = _to_json
    jinja.globals |= {"raise_exception": _refuse, "strftime_now": lambda format: datetime.now().strftime(format)}
    return jinja.from_string(_GENERATION.sub(r"\1with", template))


def render(
    template: str | None, special_tokens: Mapping[str, str], messages: Messages, as_text: Callable[[str], str]
) -> str:
    for message in messages:
        if not isinstance(message.get("role"), str) or not isinstance(message.get("content"), str):
            raise ts.ArgumentError(f'a message needs a "role" and a "content", both strings, unlike {message!r:.200}')
    if not template:
        raise ts.ArgumentError("the model has no chat template, so give it a string to continue")
    messages = [{**message, "content": as_text(message["content"])} for message in messages]
    try:
        known = {"add_generation_prompt": True, "tools": None, "documents": None}
        return _compiled(template).render(special_tokens, messages=messages, **known)
    except ts.TwinshadeError:
        raise
    except Exception as error:  # a template's expressions may raise anything
        raise ts.ModelError(f"the model's chat template failed: {error!r:.300}") from None


def shortened(messages: Messages, fits: Callable[[Messages], bool]) -> Messages:
    """The system prompt, and as many of the latest turns as fit, but at least one. A turn starts with the user."""
    if fits(messages):
        return messages
    starts = [n for n, message in enumerate(messages) if message["role"] == "user"]

    def since(start: int) -> Messages:
        return [message for n, message in enumerate(messages) if n >= start or message["role"] == "system"]

    return since(starts[bisect_left(starts[:-1], True, key=lambda start: fits(since(start)))]) if starts else messages
